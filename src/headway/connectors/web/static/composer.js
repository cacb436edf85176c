// Writing and sending. A message leaves the field at once, and waits in a line until the server has it.

import { post } from "./api.js";
import { h, show } from "./dom.js";

const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export function composer(path, limits, on) {
  const saved = JSON.parse(sessionStorage.getItem(path)) ?? { text: "", unsent: [] };
  const field = h("textarea", { rows: 1, placeholder: "Message", "aria-label": "Message" }, saved.text);
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const [attached, waiting, problem] = ["attached", "unsent", "unsent error"].map((name) => h("div", { class: name }));
  // A reload loses a message's files, so it then waits for its author and does not go without them.
  let unsent = saved.unsent.map((each) => ({ ...each, files: [], isRefused: each.isRefused || each.files.length > 0 }));
  let [files, isSending] = [[], false];

  const save = () => sessionStorage.setItem(path, JSON.stringify({ text: field.value, unsent }));
  const button = (label, onclick, more = {}) => h("button", { type: "button", onclick, ...more }, label);

  function draw() {
    const chip = (file) =>
      button(`📎 ${file.name} ✕`, () => attach(files.filter((each) => each !== file)), { "aria-label": `Remove ${file.name}` });
    const row = (message) =>
      h(
        "div",
        { role: "status" },
        h("span", { class: message.why || message.isRefused ? "error" : "muted" }, noteOn(message)),
        h("span", { class: "clip" }, message.text),
        (message.why || message.isRefused) && button("Edit", () => takeBack(message)),
      );
    show(attached, files.map(chip));
    show(waiting, unsent.map(row));
    save();
  }

  function attach(chosen) {
    const isSmall = (file) => file.size <= limits.mebibytes * 2 ** 20;
    files = chosen.filter(isSmall).slice(0, limits.files);
    const names = chosen.filter((file) => !files.includes(file)).map((file) => file.name);
    const limit = `A message can have ${limits.files} files of ${limits.mebibytes} MiB each.`;
    show(problem, names.length > 0 && h("div", { role: "alert" }, `Not attached: ${names.join(", ")}. ${limit}`));
    draw();
  }

  function takeBack(message) {
    unsent = unsent.filter((each) => each !== message);
    field.value = [message.text, field.value].filter(Boolean).join("\n");
    attach([...message.files, ...files]);
    field.focus();
  }

  /** In order. The same id runs nothing twice, so a message whose answer was lost is safe to repeat. */
  async function flush() {
    if (isSending) return;
    isSending = true;
    for (let next; (next = unsent.find((each) => !each.isRefused)); draw()) {
      try {
        await post(path, formOf(next));
        unsent = unsent.filter((each) => each !== next);
      } catch (error) {
        Object.assign(next, { why: error.status ? error.message : "Headway cannot be reached.", isRefused: error.status < 500 });
        if (!next.isRefused) break;
      }
    }
    isSending = false;
    draw();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (field.value.trim() || files.length) {
      unsent.push({ id: newId(), text: field.value, files });
      field.value = "";
      attach([]);
    }
    flush();
  }

  /** A button acts on the present, so it is tried once and never kept for later. */
  async function press(text) {
    try {
      await post(path, formOf({ id: newId(), text, files: [], isClick: true }));
      show(problem);
    } catch (error) {
      show(problem, h("div", { role: "alert" }, `Not sent. ${error.status ? error.message : "Headway cannot be reached."}`));
    }
  }

  field.addEventListener("input", save);
  field.addEventListener("paste", ({ clipboardData: { files: pasted } }) => pasted.length && attach([...files, ...pasted]));
  field.addEventListener("keydown", (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onsubmit(event));
  picker.addEventListener("change", () => {
    attach([...files, ...picker.files]);
    picker.value = "";
  });
  on("hello", () => show(problem));
  for (const type of ["hello", "tick"]) on(type, flush);
  flush();
  const element = h(
    "form",
    { class: "composer", onsubmit },
    [problem, waiting, attached, picker],
    button("📎", () => picker.click(), { class: "quiet", "aria-label": "Attach files" }),
    field,
    button("Stop", () => press("!stop")),
    h("button", { class: "primary" }, "Send"),
  );
  return { element, press };
}

function noteOn({ why, isRefused }) {
  if (isRefused) return `Not sent. ${why ?? "Attach its files again."}`;
  return why ? `Not sent. ${why} It goes when that is over.` : "Sending…";
}

function formOf({ id, text, files, isClick }) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ id, text, click: isClick ? "1" : "" })) form.set(name, value);
  for (const file of files) form.append("file", file);
  return form;
}
