// Each canvas names a JSON script that holds, for each line's label, its [x, y] pairs.
(() => {
  const COLOURS = ["#0891b2", "#d97706", "#8b5cf6", "#16a34a", "#e11d48", "#64748b"];
  const [grid, color] = [{ color: "#8882" }, "#8a8f98"];
  for (const canvas of document.querySelectorAll("canvas[data-series]")) {
    const series = JSON.parse(document.getElementById(canvas.dataset.series).textContent);
    const datasets = Object.entries(series).map(([label, points], place) => ({
      label,
      data: points.map(([x, y]) => ({ x, y })),
      showLine: true,
      stepped: "before",
      borderWidth: 2,
      pointRadius: points.length < 20 ? 2.5 : 0,
      pointHitRadius: 6,
      borderColor: COLOURS[place % COLOURS.length],
      backgroundColor: COLOURS[place % COLOURS.length],
    }));
    new Chart(canvas, {
      type: "scatter",
      data: { datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        scales: {
          x: { min: 0, grid, ticks: { color, precision: 0 }, title: { display: true, text: canvas.dataset.x, color } },
          y: { grace: "4%", grid, ticks: { color, callback: (value) => Number(value.toPrecision(12)).toString() } },
        },
        plugins: { legend: { position: "bottom", labels: { color, usePointStyle: true, boxHeight: 6 } } },
      },
    });
  }
})();
