// Points on a canvas, which can be moved, zoomed, and chosen by pointer or keyboard.

import { h } from "./dom.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const REACH = 14;

export function plot({ x, y }, layers, { onchoose, onopen, signal }) {
  const canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Map of memes. The arrow keys move among them.",
  });
  const pen = canvas.getContext("2d");
  const [wide, high] = [x, y].map((values) => Math.max(...values) - Math.min(...values) || 1);
  const camera = { x: 0.5, y: 0.5, zoom: 1 };
  let chosen = -1;
  let frame;

  const scale = () =>
    0.92 * camera.zoom * Math.min(canvas.clientWidth / wide, canvas.clientHeight / high);
  function placing() {
    const [size, left, top] = [scale(), canvas.clientWidth / 2, canvas.clientHeight / 2];
    return (point) => [left + (x[point] - camera.x) * size, top + (y[point] - camera.y) * size];
  }

  // A canvas knows nothing of the theme's variables, so an element resolves them.
  function resolved(colour) {
    canvas.style.color = colour;
    return getComputedStyle(canvas).color;
  }

  function paint() {
    const [place, density] = [placing(), devicePixelRatio];
    [canvas.width, canvas.height] = [canvas.clientWidth * density, canvas.clientHeight * density];
    pen.scale(density, density);
    const radius = Math.min(7, Math.max(1.6, (0.2 * scale()) / Math.sqrt(x.length * camera.zoom)));
    const circle = (point, size) => {
      pen.beginPath();
      pen.arc(...place(point), size, 0, 2 * Math.PI);
    };
    pen.globalAlpha = 0.8;
    for (const { colour, points } of layers) {
      pen.fillStyle = resolved(colour);
      for (const point of points) {
        circle(point, radius);
        pen.fill();
      }
    }
    if (chosen < 0) return;
    Object.assign(pen, { globalAlpha: 1, lineWidth: 2, strokeStyle: resolved("var(--ink)") });
    circle(chosen, radius + 4);
    pen.stroke();
  }

  function draw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(paint);
  }

  function choose(point) {
    if (point < 0 || point === chosen) return;
    onchoose((chosen = point));
    draw();
  }

  /** The point of least cost, or -1. `cost` gets a point's offset from a place on the canvas. */
  function best([left, top], cost) {
    const place = placing();
    let [found, least] = [-1, Infinity];
    for (let point = 0; point < x.length; point++) {
      const [across, down] = place(point);
      const price = cost(across - left, down - top);
      if (price < least) [found, least] = [point, price];
    }
    return found;
  }

  const centre = () => [canvas.clientWidth / 2, canvas.clientHeight / 2];

  function step(key) {
    const [right, down] = DIRECTIONS[key];
    const ahead = (dx, dy) => {
      const [along, aside] = [dx * right + dy * down, Math.abs(dx * down - dy * right)];
      return along > 0 ? along + 2 * aside : Infinity;
    };
    choose(chosen < 0 ? best(centre(), Math.hypot) : best(placing()(chosen), ahead));
    const [left, top] = placing()(chosen);
    const inside = left > 0 && top > 0 && left < canvas.clientWidth && top < canvas.clientHeight;
    if (!inside) Object.assign(camera, { x: x[chosen], y: y[chosen] });
  }

  function pan(across, down) {
    camera.x -= across / scale();
    camera.y -= down / scale();
    draw();
  }

  function zoom(factor, [left, top] = chosen < 0 ? centre() : placing()(chosen)) {
    const [across, down] = [left - centre()[0], top - centre()[1]];
    pan(-across, -down);
    camera.zoom = Math.min(200, Math.max(0.5, camera.zoom * factor));
    pan(across, down);
  }

  function reset() {
    Object.assign(camera, { x: 0.5, y: 0.5, zoom: 1 });
    draw();
  }

  const under = (event) =>
    best([event.offsetX, event.offsetY], (dx, dy) =>
      Math.hypot(dx, dy) < REACH ? Math.hypot(dx, dy) : Infinity,
    );
  // A click holds the choice, so that the pointer can cross other points to reach the preview.
  let held = false;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    held = under(event) >= 0;
    choose(under(event));
  };
  canvas.onpointermove = (event) => {
    if (event.buttons) pan(event.movementX, event.movementY);
    else if (!held) choose(under(event));
  };
  canvas.onpointerleave = () => (held = false);
  canvas.ondblclick = (event) => under(event) >= 0 && onopen();
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), [event.offsetX, event.offsetY]);
  };
  const sizes = new ResizeObserver(draw);
  sizes.observe(canvas);
  signal.addEventListener("abort", () => sizes.disconnect());
  addEventListener("theme", draw, { signal });
  return { canvas, choose, step, zoom, reset };
}
