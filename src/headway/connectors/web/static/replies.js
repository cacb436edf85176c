// A reply's parts as elements.

import { request, signals } from "./api.js";
import { button, h, show } from "./dom.js";
import { moment, muted } from "./figures.js";

const DIFF_CHARACTERS = 200_000;
const TAGS = new Set(
  "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li mark ol p pre s strong table tbody td th thead tr ul".split(
    " ",
  ),
);

/** `buttons` are the reply's own, already drawn. */
export function replyParts(reply, buttons) {
  return [
    reply.title && h("h3", {}, [reply.icon, reply.title].filter(Boolean).join(" ")),
    reply.sections.map(({ title, heading, lines }) =>
      h(
        "section",
        {},
        title && h("h4", {}, title),
        heading.length > 0 && h("div", { class: "line" }, heading.map(span)),
        lines.map((line) => h("div", { class: "line" }, line.map(span))),
      ),
    ),
    reply.code && codeBlock(reply.code.text, reply.code.language),
    reply.markdown.length > 0 && markdown(reply.markdown),
    reply.file?.name.endsWith(".diff") && attachedDiff(reply.file),
    reply.file && h("p", {}, button(`⬇ ${reply.file.name}`, (event) => download(reply.file, event.currentTarget))),
    reply.footer && h("p", { class: "footer muted" }, reply.footer),
    reply.buttons.length > 0 && h("div", { class: "actions" }, buttons),
  ];
}

export const nodes = (tree) => tree.map(node);
export const markdown = (tree) => h("div", { class: "markdown" }, nodes(tree));
const fetchFile = (key) => request(`file?${new URLSearchParams({ key })}`);

function attachedDiff({ key }) {
  const element = h("div", { class: "long" });
  const draw = (text) =>
    show(
      element,
      codeBlock(text.slice(0, DIFF_CHARACTERS), "diff"),
      text.length > DIFF_CHARACTERS && muted("The diff is cut here. The file has more."),
    );
  const load = () => fetchFile(key).then((response) => response.text()).then(draw, fail);
  const fail = (error) => {
    show(element, muted(error.message));
    if (!error.status) signals.addEventListener("reached", load, { once: true });
  };
  load();
  return element;
}

export function codeBlock(text, language) {
  const kinds = { "+": "added", "-": "removed", "@": "muted" };
  const line = (each) => (kinds[each[0]] ? h("span", { class: kinds[each[0]] }, each) : each);
  return h("pre", { tabindex: 0 }, language === "diff" ? text.split(/(?<=\n)/).map(line) : text);
}

function span(part) {
  if (typeof part === "string") return part;
  if ("user" in part) return `@${part.name ?? part.user}`;
  if ("url" in part) return h("a", { href: part.url, target: !part.url.startsWith("#") && "_blank", rel: "noopener noreferrer" }, part.label);
  return "mono" in part ? h("code", {}, part.mono) : h("time", {}, moment(part.at));
}

function node(part) {
  if (typeof part === "string") return part;
  const link =
    part.tag === "a"
      ? { href: part.href, title: part.href, target: "_blank", rel: "noopener noreferrer" }
      : {};
  const attributes = { start: part.start, class: part.is_best && "best", ...link };
  return h(TAGS.has(part.tag) ? part.tag : "span", attributes, nodes(part.children));
}

async function download({ key, name }, pressed) {
  try {
    const href = URL.createObjectURL(await (await fetchFile(key)).blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    pressed.after(h("span", { class: "error", "data-until-reached": !error.status }, ` ${error.message}`));
  }
}
