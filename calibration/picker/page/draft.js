// The list of points as it is being edited. The browser keeps it through a reload, a closed tab or a stop of the tool.

export class Draft {
  /** `start` has the file's points. `onReplaced` is called when another tab has changed the list. */
  constructor(start, onReplaced) {
    this.key = `platevision points ${start.file}`;
    this.edits = 0; // counts the changes, so that an answer to an older list is known as such
    const stored = JSON.parse(localStorage.getItem(this.key));
    this.take(stored?.unsaved ? stored : { points: start.points, base: start.base, unsaved: false });
    addEventListener("storage", (event) => {
      if (event.key !== this.key || !event.newValue) return;
      this.take(JSON.parse(event.newValue));
      onReplaced();
    });
  }

  /** `base` names the file's rows as they were last seen; Save tells by it whether someone else has changed them. */
  take({ points, base, unsaved }) {
    Object.assign(this, { points, base, unsaved, edits: this.edits + 1 });
  }

  /** The points that count. A removed one keeps its row, so that it can be brought back. */
  get kept() {
    return this.points.filter((point) => !point.removed);
  }

  edited() {
    this.edits += 1;
    this.store({ unsaved: true });
  }

  store(changes) {
    const { points, base, unsaved } = Object.assign(this, changes);
    localStorage.setItem(this.key, JSON.stringify({ points, base, unsaved }));
  }
}
