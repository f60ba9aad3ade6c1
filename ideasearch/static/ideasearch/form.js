(() => {
  const form = document.getElementById("search");
  const { backend, models, evaluator_blueprint_id: blueprint, islands, cycles, interactions } = form.elements;

  function showWhatApplies() {
    form.dataset.backend = backend.value;
    form.dataset.hasBlueprint = Boolean(blueprint.value.trim());
  }

  form.addEventListener("input", showWhatApplies);
  form.addEventListener("click", ({ target: { dataset } }) => {
    if (dataset.preset) [islands.value, cycles.value, interactions.value] = dataset.preset.split(",");
    else if (dataset.model) models.value = [models.value.trim().replace(/^tuner$/, ""), dataset.model].filter(Boolean).join(", ");
    else if (dataset.blueprint) [blueprint.value, islands.value, cycles.value, interactions.value] = [dataset.blueprint, 2, 2, 3];
    else return;
    form.dispatchEvent(new Event("input"));
  });
  showWhatApplies();
})();
