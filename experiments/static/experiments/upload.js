// Sends the chosen folder or archive to the API. A refusal leaves the choice in place for another try.
(() => {
  const $ = (id) => document.getElementById(id);
  const form = $("upload");

  async function post(path, fields) {
    const body = new FormData();
    for (const [name, value] of Object.entries(fields)) body.append(name, value);
    const headers = { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value };
    const response = await fetch(form.action + path, { method: "POST", body, headers });
    const answer = await response.json();
    if (!response.ok) throw answer;
    return answer;
  }

  async function chosenFiles(config) {
    const files = [...$("folder").files];
    if (!files.length) {
      if (!$("archive").files.length) throw { msg: "Choose a folder that holds files, or an archive." };
      return { file: $("archive").files[0] };
    }
    const listing = JSON.stringify(files.map((file) => [file.webkitRelativePath, file.size]));
    const { wanted } = await post("wanted/", { listing, config });
    return { listing, file: new File(wanted.map((index) => files[index]), files[0].webkitRelativePath.split("/")[0]) };
  }

  function offerConfigs(choices) {
    $("config").replaceChildren(...choices.map((choice) => new Option(choice)));
    $("config-choice").hidden = !choices.length;
  }

  for (const [chosen, other] of [["folder", "archive"], ["archive", "folder"]]) {
    $(chosen).addEventListener("input", () => {
      $(other).value = "";
      offerConfigs([]);
    });
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    $("upload-problem").hidden = true;
    try {
      const fields = { config: $("config").value, name: $("upload-name").value, team: $("upload-team").value };
      location = (await post("", { ...fields, ...(await chosenFiles(fields.config)) })).url;
    } catch (problem) {
      if (problem.choices) offerConfigs(problem.choices);
      $("upload-problem").textContent = problem.choices
        ? "There are several config files. Choose one below, and upload again."
        : (problem.msg ?? `The upload failed: ${problem.message}`);
      $("upload-problem").hidden = false;
      form.ariaBusy = null;
    }
  });
})();
