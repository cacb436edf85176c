// The checkpoints, and a dialog that shows what has changed since one and can restore it.

import { get, pathOf, post } from "./api.js";
import { h, show } from "./dom.js";
import { moment } from "./figures.js";
import { codeBlock } from "./replies.js";

const PATHS_SHOWN = 30;

export function checkpointList(id, checkpoints, onRestored) {
  if (!checkpoints.length)
    return h(
      "p",
      { class: "muted" },
      "There are none yet. ",
      h("code", {}, "!checkpoint"),
      " saves the state and the working files.",
    );
  const row = (checkpoint) => {
    const [title, onclick] = [checkpoint.title ?? checkpoint.name, () => inspect(id, checkpoint, onRestored)];
    return h(
      "li",
      {},
      h(
        "div",
        { class: "clip" },
        title,
        h("div", { class: "muted" }, moment(checkpoint.created_at), !checkpoint.files && " · state only"),
      ),
      h(
        "button",
        { type: "button", "data-key": checkpoint.name, "aria-label": `Compare ${title}`, onclick },
        "Compare",
      ),
    );
  };
  return h("ul", { class: "listing" }, checkpoints.map(row));
}

async function inspect(id, checkpoint, onRestored) {
  const path = `${pathOf(id)}/checkpoints/${encodeURIComponent(checkpoint.name)}`;
  const body = h("div", { class: "body" }, h("p", { class: "muted" }, "Comparing…"));
  const outcome = h("p", { role: "status" });
  const fail = (error) => show(outcome, h("span", { class: "error" }, error.message));
  const restore = h("button", { class: "danger", type: "button", disabled: true }, "Restore");
  const dialog = h(
    "dialog",
    { "aria-label": "Checkpoint", onclose: () => dialog.remove() },
    h("h2", {}, `${checkpoint.title ?? "Checkpoint"} · ${moment(checkpoint.created_at)}`),
    body,
    outcome,
    h(
      "div",
      { class: "actions" },
      h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close"),
      restore,
    ),
  );
  let preview;
  const compare = async () => {
    try {
      preview = await get(path);
      const explanation = "A restore undoes the changes below. The present is checkpointed first.";
      show(
        body,
        changes(preview),
        preview.diff && [h("p", {}, explanation), codeBlock(preview.diff, "diff")],
        preview.diff_is_cut && h("p", {}, "The diff is cut here. `headway checkpoint diff` has all of it."),
      );
      restore.disabled = Boolean(preview.verdict);
    } catch (error) {
      show(body);
      fail(error);
    }
  };
  restore.addEventListener("click", async () => {
    restore.disabled = true;
    try {
      const done = await post(`${path}/restore?preview=${preview.fingerprint}`);
      show(body, changes(done));
      show(outcome, "Restored. To undo it, restore the newest checkpoint named before-restore.");
      onRestored();
    } catch (error) {
      fail(error);
      await compare();
    }
  });
  document.body.append(dialog);
  dialog.showModal();
  await compare();
}

function changes({ warnings, groups, verdict }) {
  const line = ([title, paths]) =>
    paths.length > PATHS_SHOWN
      ? h("details", {}, h("summary", {}, h("strong", {}, `${title}: `), `${paths.length} files`), paths.join(", "))
      : h("p", {}, h("strong", {}, `${title}: `), paths.join(", "));
  return [
    ...warnings.map((warning) => h("p", { class: "error" }, warning)),
    ...Object.entries(groups).map(line),
    verdict && h("p", {}, verdict),
  ];
}
