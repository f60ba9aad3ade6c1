// The chart's element survives each refresh of the page's live part; only its data is replaced.
(() => {
  let axis = "number";
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

  function create(section) {
    return new Chart(section.querySelector("canvas"), {
      type: "scatter",
      data: {
        datasets: [
          { label: "Best so far", showLine: true, stepped: "before", borderWidth: 2, pointRadius: 0, pointHitRadius: 6 },
          { label: "A sample of all candidates", pointRadius: 2, borderWidth: 0, backgroundColor: "#8888" },
        ],
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        scales: { x: { min: 0, title: { display: true }, ticks: { precision: 0 } }, y: { grace: "4%" } },
        plugins: {
          legend: { position: "bottom", labels: { usePointStyle: true, boxHeight: 6 } },
          tooltip: { callbacks: { label: ({ raw }) => `#${raw.number}: ${raw.score}` } },
        },
        onClick: (event, [hit], chart) => {
          if (hit) location = `${section.dataset.candidates}${chart.data.datasets[hit.datasetIndex].data[hit.index].number}/`;
        },
      },
    });
  }

  function draw() {
    const section = document.getElementById("progress");
    if (!section) return;
    const { best, sample } = JSON.parse(document.getElementById("progress-data").textContent);
    const chart = Chart.getChart(section.querySelector("canvas")) ?? create(section);
    const [line, dots] = chart.data.datasets;
    const last = best.at(-1);
    const [unit, size] =
      axis === "number" ? ["Candidate", 1] : last.seconds > 7200 ? ["Hours", 3600] : last.seconds > 180 ? ["Minutes", 60] : ["Seconds", 1];
    const place = (point) => ({ ...point, x: point[axis] / size, y: point.score });
    // One very bad candidate would flatten the line, so the axis stops a little below where it starts.
    const floor = best[0].score - (last.score - best[0].score || Infinity) / 2;
    line.data = best.map(place);
    line.pointRadius = best.length < 40 ? 2.5 : 0;
    dots.data = sample.filter((point) => point.score >= floor).map(place);
    line.borderColor = line.backgroundColor = colour("--sk-accent");
    const { x, y } = chart.options.scales;
    x.title.text = unit;
    x.grid.color = y.grid.color = "#8882";
    x.ticks.color = y.ticks.color = x.title.color = chart.options.plugins.legend.labels.color = colour("--sk-muted");
    chart.update();
  }

  addEventListener("click", ({ target }) => {
    if (target.dataset.as) target.form.querySelector("input").name = target.dataset.as;
    if (!target.dataset.axis) return;
    axis = target.dataset.axis;
    for (const button of target.parentElement.children) button.ariaPressed = button === target;
    draw();
  });
  addEventListener("htmx:afterSwap", draw);
  new MutationObserver(draw).observe(document.documentElement, { attributeFilter: ["class"] });
  draw();
})();
