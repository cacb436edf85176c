// The checkpoints, and the dialog that shows a diff and can restore a checkpoint or undo a turn.

import { get, pathOf, post } from "./api.js";
import { h, show } from "./dom.js";
import { moment, muted, number } from "./figures.js";
import { codeBlock } from "./replies.js";

const PATHS_SHOWN = 30;
const RESTORE = {
  label: "Restore",
  route: "restore",
  explanation: "A restore undoes the changes below. The present is checkpointed first.",
  outcome: "Restored. To undo it, restore the newest checkpoint named before-restore.",
};
const UNDO = {
  label: "Undo it",
  route: "undo",
  explanation: "This takes back the turn's changes below, and leaves later ones. The present is checkpointed first.",
  outcome: "Undone. !redo in the chat reverses that.",
};

export function checkpointList(id, { listed, total }, isReadOnly, showMore, onRestored) {
  if (!total) return muted("There are none yet. ", h("code", {}, "!checkpoint"), " saves the state and the working files.");
  const row = ({ name, title: label, created_at: at, files }) => {
    const [title, path] = [label ?? name, `${pathOf(id)}/checkpoints/${encodeURIComponent(name)}`];
    const onclick = () => inspect(path, `${label ?? "Checkpoint"} · ${moment(at)}`, !isReadOnly && RESTORE, onRestored);
    return h(
      "li",
      {},
      h("div", { class: "clip" }, title, h("div", { class: "muted" }, moment(at), !files && " · state only")),
      h("button", { type: "button", "data-key": name, "aria-label": `Compare ${title}`, onclick }, "Compare"),
    );
  };
  const more = h("button", { type: "button", "data-key": "more", onclick: showMore }, "Show more");
  return [
    h("ul", { class: "listing" }, listed.map(row)),
    total > listed.length && muted(`${number(listed.length)} of ${number(total)} `, more),
  ];
}

export const inspectTurn = (id, name, canUndo) =>
  inspect(`${pathOf(id)}/turns/${encodeURIComponent(name)}`, "What this turn changed", canUndo && UNDO);

/** With no `action`, it only shows the diff. */
async function inspect(path, title, action, onDone) {
  const body = h("div", { class: "body" }, muted("Comparing…"));
  const outcome = h("p", { role: "status" });
  const fail = (error) => show(outcome, h("span", { class: "error" }, error.message));
  const confirm = action && h("button", { class: "danger", type: "button", disabled: true, onclick: act }, action.label);
  const close = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close");
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    body,
    outcome,
    h("div", { class: "actions" }, close, confirm),
  );
  let preview;

  async function compare() {
    try {
      preview = await get(path);
      show(
        body,
        action && [changes(preview), preview.diff && !preview.verdict && h("p", {}, action.explanation)],
        preview.diff ? codeBlock(preview.diff, "diff") : !action && muted("Nothing differs."),
        preview.diff_is_cut && h("p", {}, "The diff is cut here. `headway checkpoint diff` has all of it."),
      );
      if (action) confirm.disabled = Boolean(preview.verdict);
    } catch (error) {
      show(body);
      fail(error);
    }
  }

  async function act() {
    confirm.disabled = true;
    try {
      show(body, changes(await post(`${path}/${action.route}?preview=${preview.fingerprint}`)));
      show(outcome, action.outcome);
      onDone?.();
    } catch (error) {
      fail(error);
      await compare();
    }
  }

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
