// What a page remembers while its live part is redrawn: open panels, new points, and factors since it opened.
(() => {
  const FRESH_MS = 15000;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const title = document.title;
  const acceptedAtFirst = Number(document.getElementById("health")?.dataset.accepted);
  const firstSeen = new Map(all("[data-new]").map((dot) => [dot.dataset.new, -Infinity]));
  let panels = [];

  function markFreshPoints() {
    for (const dot of all("[data-new]")) {
      if (!firstSeen.has(dot.dataset.new)) firstSeen.set(dot.dataset.new, Date.now());
      dot.classList.toggle("fresh", Date.now() - firstSeen.get(dot.dataset.new) < FRESH_MS);
    }
  }

  function retitle() {
    const health = document.getElementById("health")?.dataset;
    if (!health) return;
    const gained = health.accepted - acceptedAtFirst;
    const ended = ["stopped", "crashed"].includes(health.state);
    document.title = `${gained > 0 ? `(+${gained}) ` : ""}${ended ? `[${health.state}] ` : ""}${title}`;
  }

  function lightKin(chosen) {
    const dots = all("#tree .dot");
    const parents = new Map(dots.map(({ dataset }) => [dataset.number, dataset.parent]));
    const kin = new Set(chosen ? [chosen.dataset.number] : []);
    for (const [number, parent] of parents) if (kin.has(parent)) kin.add(number); // parents come first
    for (let at = chosen?.dataset.parent; parents.has(at); at = parents.get(at)) kin.add(at);
    for (const mark of all("#tree :is(.dot, .edge)")) mark.classList.toggle("kin", kin.has(mark.dataset.number ?? mark.dataset.child));
  }
  const namedInAddress = () => all("#tree .dot").find((dot) => `#${dot.dataset.name}` === location.hash);

  addEventListener("pointerover", ({ target }) => target.closest("#tree") && lightKin(target.closest(".dot") ?? namedInAddress()));

  addEventListener("change", ({ target }) => {
    if (!target.matches("#choices input")) return;
    const address = new URL(location);
    const without = new Set(address.searchParams.get("without")?.split(",").filter(Boolean));
    without[target.checked ? "delete" : "add"](target.value);
    address.searchParams.set("without", [...without]);
    history.replaceState(null, "", address);
    for (const link of all("#pages a")) {
      const page = new URL(link.href);
      page.searchParams.set("without", [...without]);
      link.href = page;
    }
    htmx.ajax("GET", address.href, { source: "#choices", target: "#snippet", select: "#snippet", swap: "outerHTML" });
  });

  addEventListener("htmx:beforeSwap", () => (panels = all("details[id]").map(({ id, open }) => [id, open])));
  addEventListener("htmx:afterSwap", () => {
    for (const [id, open] of panels) document.getElementById(id)?.toggleAttribute("open", open);
    markFreshPoints();
    setTimeout(markFreshPoints, FRESH_MS + 50);
    retitle();
    lightKin(namedInAddress());
  });
  retitle();
  lightKin(namedInAddress());
})();
