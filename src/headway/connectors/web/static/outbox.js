// Messages wait here until the server has them, whichever screen is open.

import { pathOf, post, signal, signals } from "./api.js";

const filesLost = (files) => ({ why: `Attach its files again: ${files.map((each) => each.name).join(", ")}.`, isRefused: true });
const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

// A reload loses a message's files, so it then waits for its author and does not go without them.
export let unsent = JSON.parse(sessionStorage.getItem("unsent") ?? "[]").map((each) =>
  each.files.length ? { ...each, ...filesLost(each.files), files: [] } : each,
);
let sending = null;

/** A message that was taken back to be edited keeps its id, since it may have arrived after all. */
export function send(conversation, text, files, begunAt, edited) {
  const isEdited = Boolean(edited) && (edited.text !== text || files.length > 0);
  unsent.push({ id: edited?.id ?? newId(), conversation, text, files, begunAt, isEdited });
  changed();
  flush();
}

/** The chat shows the message with this key, so it has arrived, whatever became of the response. */
export function arrived(key) {
  const message = unsent.find((each) => each.why && !each.isEdited && key.endsWith(`:${each.id}`));
  if (message) withdraw(message);
}

export function withdraw(message) {
  unsent = unsent.filter((each) => each !== message);
  changed();
}

/** A button acts on the present, so it is tried once and never kept. It must not pass a message on its way. */
export async function click(conversation, text) {
  await sending;
  await deliver({ id: newId(), conversation, text, files: [], isClick: true });
}

function flush() {
  sending ??= sendAll().finally(() => (sending = null));
}

/** In order. The same id runs nothing twice, so a message whose answer was lost is safe to repeat. */
async function sendAll() {
  for (let next; (next = unsent.find((each) => !each.isRefused)); ) {
    try {
      await deliver(next);
      withdraw(next);
    } catch (error) {
      const mayPass = !error.status || error.status === 401 || error.status > 500;
      const held = mayPass ? unsent.filter((each) => !each.isRefused) : [next];
      for (const each of held) Object.assign(each, { why: error.message, isRefused: !mayPass, isAnswered: !mayPass });
      changed();
      if (mayPass) break;
    }
  }
}

function changed() {
  signal("unsent");
  sessionStorage.setItem("unsent", JSON.stringify(unsent));
}

async function deliver({ id, conversation, text, files, isClick, isEdited, begunAt }) {
  const form = new FormData();
  const age = begunAt ? (Date.now() - begunAt) / 1000 : 0;
  const fields = { id, text, age, click: isClick ? "1" : "", is_edited: isEdited ? "1" : "" };
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  for (const { name, content } of files) {
    const blob = await content;
    if (!blob) throw Object.assign(new Error(`${name} could not be read.`), { status: 400 });
    form.append("file", blob, name);
  }
  await post(`${pathOf(conversation)}/messages`, form);
}

for (const type of ["hello", "tick", "said"]) signals.addEventListener(type, flush);
addEventListener("beforeunload", (event) => unsent.some((each) => each.why) && event.preventDefault());
