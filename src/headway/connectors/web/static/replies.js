// A reply's parts as elements.

import { request } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./figures.js";

const TAGS = new Set(
  "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul".split(
    " ",
  ),
);

export function replyParts(reply, send) {
  const button = ({ label, command, danger }) => {
    const hint = "Reason for denying";
    const reason = command.startsWith("!deny ") && h("input", { placeholder: hint, "aria-label": hint });
    const onclick = () => send(`${command} ${reason?.value ?? ""}`.trim());
    if (reason) reason.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && onclick());
    return [h("button", { type: "button", class: danger ? "danger" : "", onclick }, label), reason];
  };
  return [
    reply.title && h("h3", {}, [reply.icon, reply.title].filter(Boolean).join(" ")),
    reply.sections.map(({ title, lines }) =>
      h(
        "section",
        {},
        title && h("h4", {}, title),
        lines.map((line) => h("div", { class: "line" }, line.map(span))),
      ),
    ),
    reply.code && codeBlock(reply.code.text, reply.code.language),
    reply.markdown.length > 0 && markdown(reply.markdown),
    reply.file &&
      h(
        "p",
        {},
        h(
          "button",
          { type: "button", onclick: (event) => download(reply.file, event.currentTarget) },
          `⬇ ${reply.file.name}`,
        ),
      ),
    reply.footer && h("p", { class: "footer muted" }, reply.footer),
    reply.buttons.length > 0 && h("div", { class: "actions" }, reply.buttons.map(button)),
  ];
}

export const markdown = (tree) => h("div", { class: "markdown" }, tree.map(node));

export function codeBlock(text, language) {
  const kinds = { "+": "added", "-": "removed", "@": "muted" };
  const line = (each) => (kinds[each[0]] ? h("span", { class: kinds[each[0]] }, each) : each);
  return h("pre", { tabindex: 0 }, language === "diff" ? text.split(/(?<=\n)/).map(line) : text);
}

function span(part) {
  if (typeof part === "string") return part;
  if ("url" in part) return h("a", { href: part.url, target: "_blank", rel: "noopener noreferrer" }, part.label);
  return "mono" in part ? h("code", {}, part.mono) : h("time", {}, moment(part.at));
}

function node(part) {
  if (typeof part === "string") return part;
  const link =
    part.tag === "a"
      ? { href: part.href, title: part.href, target: "_blank", rel: "noopener noreferrer" }
      : {};
  return h(TAGS.has(part.tag) ? part.tag : "span", { start: part.start, ...link }, part.children.map(node));
}

async function download({ key, name }, button) {
  try {
    const href = URL.createObjectURL(await (await request(`file?${new URLSearchParams({ key })}`)).blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    button.after(h("span", { class: "error" }, ` ${error.message}`));
  }
}
