// Draws what runs/analysis/charts.py describes. A click on a point opens its candidate.
(() => {
  const HUES = ["#e8710a", "#8b5cf6", "#22a35a", "#e0457b", "#b08900", "#4f7df3", "#a1684a"];
  const DASHES = [[], [7, 3], [2, 3]];
  const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

  const KINDS = {
    steps: (count) => ({ showLine: true, stepped: "before", borderWidth: 2, pointRadius: count < 40 ? 2.5 : 0 }),
    line: (count) => ({ showLine: true, borderWidth: 2, pointRadius: count < 120 ? 3 : 0 }),
    dots: () => ({ borderWidth: 0, pointRadius: 2.5 }),
    edges: () => ({ showLine: true, borderWidth: 1, borderColor: "#8884", pointRadius: 0 }),
    ring: () => ({ borderWidth: 3, pointRadius: 8, pointHoverRadius: 8, backgroundColor: "transparent" }),
  };

  function dataset({ label, kind, colour, link, points }) {
    const palette = [themed("--sk-accent"), ...HUES];
    const ink = colour === null ? "#8888" : palette[colour % palette.length];
    return {
      label,
      link,
      data: points.map((point) => (point ? { x: point[0], y: point[1], number: point[2] } : { x: NaN, y: NaN })),
      borderColor: ink,
      backgroundColor: ink,
      borderDash: DASHES[Math.floor(colour / palette.length) % DASHES.length],
      ...KINDS[kind](points.length),
    };
  }

  // Chart.js' own modes would also find the ends of edges, and points far from the pointer.
  Chart.Interaction.modes.candidate = (chart, event) => {
    const pointer = Chart.helpers.getRelativePosition(event, chart);
    let [found, nearest] = [[], 12];
    for (const { index: datasetIndex, data } of chart.getSortedVisibleDatasetMetas()) {
      if (!chart.data.datasets[datasetIndex].link) continue;
      data.forEach((element, index) => {
        const distance = Math.hypot(element.x - pointer.x, element.y - pointer.y);
        if (distance < nearest) [found, nearest] = [[{ element, datasetIndex, index }], distance];
      });
    }
    return found;
  };

  function create(canvas, { plane }) {
    const describe = ({ raw }) => `#${raw.number}: ${plane ? `${raw.x}, ` : ""}${raw.y}`;
    return new Chart(canvas, {
      type: "scatter",
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "candidate" },
        scales: {
          x: { title: { display: true }, ...(plane ? {} : { min: 0 }) },
          y: { title: { display: true }, grace: "4%" },
        },
        plugins: {
          legend: { position: "bottom", labels: { usePointStyle: true, boxHeight: 6, filter: ({ text }) => text } },
          tooltip: { callbacks: { title: ([item]) => item?.dataset.label, label: describe } },
        },
        onHover: (event, [hit]) => (canvas.style.cursor = hit ? "pointer" : ""),
        onClick: (event, [hit], chart) => {
          if (!hit) return;
          const { link, data } = chart.data.datasets[hit.datasetIndex];
          location = link.replace("{}", data[hit.index].number);
        },
      },
    });
  }

  function draw(source) {
    const described = JSON.parse(source.dataset.chart);
    const canvas = document.getElementById(source.dataset.chartFor).querySelector("canvas");
    const chart = Chart.getChart(canvas) ?? create(canvas, described);
    const hidden = chart.data.datasets.map((_, index) => !chart.isDatasetVisible(index));
    chart.data.datasets = described.series.map((series, index) => ({ ...dataset(series), hidden: hidden[index] }));
    const muted = (chart.options.plugins.legend.labels.color = themed("--sk-muted"));
    for (const name of ["x", "y"]) {
      const scale = chart.options.scales[name];
      scale.title.text = described[name];
      scale.ticks.maxRotation = 0;
      scale.ticks.autoSkipPadding = 12;
      scale.grid.color = "#8882";
      scale.ticks.color = scale.title.color = muted;
    }
    const isCount = described.series.every(({ points }) => points.every((point) => !point || Number.isInteger(point[0])));
    chart.options.scales.x.ticks.precision = isCount ? 0 : undefined;
    chart.update();
  }

  const drawAll = () => document.querySelectorAll("[data-chart-for]").forEach(draw);
  addEventListener("htmx:afterSwap", drawAll);
  new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["class"] });
  drawAll();
})();

// The leaderboard's two download buttons share one number.
addEventListener("click", ({ target }) => {
  if (target.dataset.as) target.form.querySelector("input").name = target.dataset.as;
});
