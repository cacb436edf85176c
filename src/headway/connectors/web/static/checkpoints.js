// The checkpoints, and the dialog that shows a diff and can restore a checkpoint, or undo or redo a turn.

import { get, pathOf, post } from "./api.js";
import { button, focusIn, h, show } from "./dom.js";
import { code, moment, moreButton, muted, number, plural } from "./figures.js";
import { codeBlock } from "./replies.js";

const PATHS_SHOWN = 30;
const LINES_SHOWN_AT_ONCE = 200; // The diff of a file with more begins closed.
const FILES_SHOWN_AT_ONCE = 10;
const RESTORE = {
  label: "Restore",
  route: "restore",
  choosesFiles: true,
  explanation: "A restore undoes the changes below. With some files unticked, it restores only the others, and no state. The present is checkpointed first.",
  outcome: (done) => `Restored. To undo it, restore the checkpoint “${done.undo_title}”.`,
};
const UNDO = {
  opener: "Undo",
  label: "Undo it",
  route: "undo",
  choosesFiles: true,
  explanation: "This takes back the ticked files' changes, and leaves later ones. The present is checkpointed first.",
  outcome: () => "Undone. The turn's Redo button reverses that.",
};
const OF_A_TURN = {
  undo: UNDO,
  rest: { ...UNDO, opener: "Undo the others too", query: "?all", takesAll: true },
  redo: {
    opener: "Redo",
    label: "Redo it",
    route: "redo",
    query: "?redo",
    explanation: "This makes the turn's changes below again. The present is checkpointed first.",
    outcome: () => "Redone.",
  },
};

export function checkpointList(id, { listed, total }, isReadOnly, showMore, onRestored) {
  const command = code(isReadOnly ? "headway checkpoint" : "!checkpoint");
  if (!total) return muted("There are none yet. Each turn that changes files leaves one, and so does ", command, ".");
  const row = ({ name, title: named, label, is_turn: isTurn, created_at: at, files }) => {
    const title = isTurn ? `Before ${named}` : label ? named : "Checkpoint";
    const path = `${pathOf(id)}/checkpoints/${encodeURIComponent(name)}`;
    const onclick = () => inspect(path, `${title} · ${moment(at)}`, !isReadOnly && RESTORE, onRestored);
    return h(
      "li",
      {},
      h("div", {}, title, h("div", { class: "muted" }, moment(at), !files && " · state only")),
      button("Compare", onclick, { "data-key": name, "aria-label": `Compare ${title}` }),
    );
  };
  return [
    h("ul", { class: "listing", "data-key": "checkpoints" }, listed.map(row)),
    total > listed.length && muted(`${number(listed.length)} of ${number(total)} `, moreButton(showMore)),
  ];
}

/** `next` has keys of OF_A_TURN. There is none once the turn's checkpoint is gone. */
export function turnButtons(id, name, next, isReadOnly) {
  const path = `${pathOf(id)}/turns/${encodeURIComponent(name)}`;
  const opening = (label, key, action) =>
    button(label, () => inspect(path, "What this turn changed", action), { "data-key": `${key} ${name}` });
  if (!next) return h("span", { class: "muted" }, "Its checkpoint is no longer kept.");
  if (isReadOnly) return opening("Diff", "diff");
  // The first keeps its key, and so the focus, when Undo turns into Redo.
  return [opening("Diff", "diff"), ...next.map((each, index) => opening(OF_A_TURN[each].opener, `act${index}`, OF_A_TURN[each]))];
}

/** With no `action`, it only shows the diff. */
async function inspect(path, title, action, onDone) {
  const body = h("div", { class: "body", onchange: () => review() }, muted("Comparing…"));
  const summary = h("div");
  const outcome = h("p", { role: "status" });
  const fail = (error) => show(outcome, h("span", { class: "error" }, error.message));
  const confirm = action && button(action.label, act, { class: "danger", "aria-disabled": "true" });
  const heading = h("h2", {}, title);
  const [opener, pane] = [document.activeElement, document.activeElement.closest(".card") ?? document.querySelector("main")];
  const close = button("Close", () => dialog.close(), { autofocus: true });
  const onclose = () => {
    dialog.remove();
    if (!opener.isConnected) focusIn(pane, opener.dataset.key); // It was drawn again meanwhile.
  };
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose },
    heading,
    body,
    outcome,
    h("div", { class: "actions" }, close, confirm),
  );
  let preview;
  const boxes = () => [...body.querySelectorAll("input[type=checkbox]")];
  // No list means the action as it was previewed, which for a restore includes the state.
  const chosen = () => (boxes().every((each) => each.checked === each.defaultChecked) ? null : boxes().filter((each) => each.checked));

  function review() {
    if (!action) return;
    confirm.ariaDisabled = chosen() ? !chosen().length : Boolean(preview.verdict);
    show(summary, changes(chosen() ? { ...preview, groups: { "Only the ticked files": chosen().map((each) => each.value), ...lostOnly(preview) }, verdict: null } : preview));
  }

  function tickAll() {
    for (const each of boxes()) each.checked = true;
    review();
  }

  async function compare() {
    try {
      preview = await get(path + (action?.query ?? ""));
      if (preview.title && path.includes("/turns/")) show(heading, `The changes of ${preview.title}`);
      const taken = new Set(action?.choosesFiles ? [...(preview.written ?? []), ...(preview.deleted ?? [])] : []);
      const left = new Set(action?.choosesFiles ? preview.left : []);
      const box = ({ path: name }) =>
        (taken.has(name) || left.has(name)) && h("input", { type: "checkbox", value: name, checked: taken.has(name), "aria-label": name });
      show(
        body,
        action ? summary : changes({ warnings: [], groups: lostOnly(preview) }),
        action && preview.files.length > 0 && (!preview.verdict || left.size > 0) && h("p", {}, action.explanation),
        left.size > 0 && h("p", {}, button("Tick all", tickAll)),
        preview.files.map((each) => fileDiff(path, each, box(each), preview.files.length <= FILES_SHOWN_AT_ONCE)),
        !action && !preview.files.length && muted("Nothing differs."),
      );
      review();
    } catch (error) {
      show(body);
      fail(error);
    }
  }

  async function act() {
    confirm.ariaDisabled = true;
    const query = `?preview=${preview.fingerprint}${action.takesAll ? "&all" : ""}`;
    try {
      const done = await post(`${path}/${action.route}${query}`, chosen()?.map((each) => each.value).join("\0"));
      show(body, changes(done));
      show(outcome, done.verdict ? "No file was changed." : action.outcome(done));
      close.focus();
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

/** One file's diff, under its name. A long one is drawn only when it is opened. */
function fileDiff(path, { path: name, text, added, removed, is_cut: isCut }, box, mayBeOpen) {
  const isOpen = mayBeOpen && added + removed <= LINES_SHOWN_AT_ONCE;
  const content = h("div", {}, isOpen && !isCut && patch(text));
  async function fill() {
    if (content.hasChildNodes()) return;
    show(content, patch(text));
    if (!isCut) return;
    try {
      const [whole] = (await get(`${path}?only=${encodeURIComponent(name)}`)).files;
      show(content, patch(whole.text));
    } catch (error) {
      content.append(h("p", { class: "error" }, error.message));
    }
  }
  const figures = h("span", { class: "muted" }, ` +${number(added)} −${number(removed)}`);
  const details = h("details", { open: isOpen, ontoggle: fill }, h("summary", {}, code(name), figures), content);
  return h("div", { class: "file-diff" }, box, details);
}

/** Without the lines before its first hunk that only repeat the file's name. */
function patch(text) {
  const hunks = text.search(/^@@/m);
  const head = hunks < 0 ? text : text.slice(0, hunks);
  return codeBlock(head.replace(/^(diff --git|index|---|\+\+\+) .*\n/gm, "") + text.slice(head.length), "diff");
}

const lostOnly = ({ lost = {} }) => (Object.keys(lost).length ? { "Gone for good": Object.keys(lost) } : {});

function changes({ warnings, groups, verdict }) {
  const line = ([title, paths]) =>
    paths.length > PATHS_SHOWN
      ? h("details", {}, h("summary", {}, h("strong", {}, `${title}: `), plural(paths.length, "file")), paths.join(", "))
      : h("p", {}, h("strong", {}, `${title}: `), paths.join(", "));
  return [
    ...warnings.map((warning) => h("p", { class: "error" }, warning)),
    ...Object.entries(groups).map(line),
    verdict && h("p", {}, verdict),
  ];
}
