// Draws the frame and the magnifier. Pixel (0, 0) is the centre of the frame's first pixel.

const MAGNIFICATION = 8;
const MAX_SCALE = 16;
const WHEEL_PER_DOUBLING = 300;
const DRAG_FROM = 5; // on screen; a smaller move is a click with an unsteady hand
const COLOURS = {
  grid: "#6fd0ffb0",
  used: "#7dffb0",
  blunder: "#ff9d3c",
  selected: "#ffffff",
  old: "#b4bcc4",
  arrow: "#ffe14d",
  crosshair: "#ff4060",
};

/** A canvas that shows the picture at some scale, with some pixel in its middle. */
class View {
  constructor(canvas, picture) {
    Object.assign(this, { canvas, picture, pen: canvas.getContext("2d"), scale: 1, middle: [0, 0] });
  }

  /** The frame's pixel under a pointer event. */
  pixelAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const offsets = [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
    return offsets.map((offset, axis) => this.middle[axis] + offset / this.scale);
  }

  place([u, v]) {
    const { clientWidth, clientHeight } = this.canvas;
    return [clientWidth / 2 + (u - this.middle[0]) * this.scale, clientHeight / 2 + (v - this.middle[1]) * this.scale];
  }

  drawPicture() {
    const { canvas, pen, picture, scale } = this;
    // The size on screen is set by the style sheet; this sets how many dots it holds.
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.drawImage(picture, ...this.place([-0.5, -0.5]), picture.width * scale, picture.height * scale);
  }

  stroke(places, colour) {
    this.pen.strokeStyle = colour;
    this.pen.beginPath();
    places.forEach((place) => this.pen.lineTo(...place));
    this.pen.stroke();
  }

  label(text, [x, y], colour) {
    Object.assign(this.pen, { fillStyle: colour, shadowColor: "#000", shadowBlur: 3 });
    this.pen.fillText(text, x, y);
    this.pen.shadowBlur = 0;
  }

  drawMarks(marks) {
    for (const { pixel, name, kind } of marks) {
      const [x, y] = this.place(pixel);
      this.pen.strokeStyle = COLOURS[kind];
      this.pen.beginPath();
      this.pen.arc(x, y, 8, 0, 2 * Math.PI);
      this.pen.stroke();
      this.label(name, [x + 11, y - 6], COLOURS[kind]);
    }
  }
}

export class FrameView extends View {
  zoom = 1; // 1 shows the whole frame

  /** The wheel zooms and a drag moves the frame. `onClick` and `onHover` get the pixel, or null off the canvas. */
  listen({ onClick, onHover, onMoved }) {
    const { canvas } = this;
    let grip = null; // where the button went down
    const keepUnder = (event, pixel) => {
      const now = this.pixelAt(event);
      this.middle = this.middle.map((value, axis) => value + pixel[axis] - now[axis]);
      onMoved();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      const pixel = this.pixelAt(event);
      this.zoom *= 2 ** (-event.deltaY / WHEEL_PER_DOUBLING);
      this.setScale();
      keepUnder(event, pixel);
    };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      grip = { x: event.clientX, y: event.clientY, pixel: this.pixelAt(event), isDrag: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (grip) grip.isDrag ||= Math.hypot(event.clientX - grip.x, event.clientY - grip.y) > DRAG_FROM;
      if (grip?.isDrag) keepUnder(event, grip.pixel);
      else onHover(this.pixelAt(event));
    };
    canvas.onpointerup = () => grip && !grip.isDrag && onClick(grip.pixel);
    canvas.onlostpointercapture = () => (grip = null);
    canvas.onpointerleave = () => onHover(null);
  }

  setScale() {
    const { canvas, picture } = this;
    const whole = Math.min(canvas.clientWidth / picture.width, canvas.clientHeight / picture.height);
    this.zoom = Math.max(1, Math.min(this.zoom, MAX_SCALE / whole));
    this.scale = whole * this.zoom;
  }

  /** Keep the picture from being dragged out of sight. Unzoomed, that centres it. */
  confine() {
    this.middle = [this.picture.width, this.picture.height].map((side, axis) => {
      const [centre, reach] = [(side - 1) / 2, (side / 2) * (1 - 1 / this.zoom)];
      return Math.min(Math.max(this.middle[axis], centre - reach), centre + reach);
    });
  }

  drawArrow(pixels) {
    const [foot, tip] = pixels.map((pixel) => this.place(pixel));
    const angle = Math.atan2(tip[1] - foot[1], tip[0] - foot[0]);
    const barb = (turn) => [tip[0] - 24 * Math.cos(angle + turn), tip[1] - 24 * Math.sin(angle + turn)];
    this.pen.save();
    Object.assign(this.pen, { lineWidth: 4, lineJoin: "round", font: "bold 15px system-ui, sans-serif" });
    this.stroke([foot, tip, barb(0.45), tip, barb(-0.45)], COLOURS.arrow);
    this.label("downstream", [(foot[0] + tip[0]) / 2 + 10, (foot[1] + tip[1]) / 2 - 10], COLOURS.arrow);
    this.pen.restore();
  }

  draw(grid, arrow, marks) {
    this.setScale();
    this.confine();
    this.drawPicture();
    for (const line of grid) {
      const places = line.pixels.map((pixel) => this.place(pixel));
      const [x, y] = this.place(line.at);
      this.stroke(places, COLOURS.grid);
      this.label(line.label, [x - 18, y - 3], "#d8f3ff");
    }
    if (arrow) this.drawArrow(arrow);
    this.drawMarks(marks);
  }
}

export class Magnifier extends View {
  draw(middle, marks) {
    Object.assign(this, { middle, scale: MAGNIFICATION });
    this.drawPicture();
    this.drawMarks(marks);
    // The crosshair leaves its very centre free, so that the mark stays in sight.
    const [x, y] = this.place(middle);
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      this.stroke([[x + 3 * dx, y + 3 * dy], [x + x * dx, y + y * dy]], COLOURS.crosshair);
    }
  }
}
