// The browser tab's title: how many conversations wait for a person, and what is open.

let [name, waiting] = [null, 0];

const draw = () => (document.title = `${waiting ? `(${waiting}) ` : ""}${name ? `${name} · ` : ""}Headway`);

export function nameTab(text) {
  name = text;
  draw();
}

export function countInTab(count) {
  waiting = count;
  draw();
}
