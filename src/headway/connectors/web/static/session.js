// A session that is known only from its history: a colleague's, or one that ran without the plugin.

import { h, showChanged } from "./dom.js";
import { history } from "./history.js";
import { backLink } from "./overview.js";
import { aboutSession } from "./results.js";
import { nameTab } from "./tab.js";

export function session(id, wanted, on) {
  const header = h("div", { class: "card about-session" }, h("h1", {}, backLink(), " Session"));
  const drawHeader = (heading) => {
    nameTab(heading.title);
    showChanged(header, heading, () => [h("h1", { class: "clip" }, backLink(), " ", heading.title), aboutSession(heading)]);
  };
  return h("div", { class: "session-page" }, header, history(id, wanted, true, on, drawHeader));
}
