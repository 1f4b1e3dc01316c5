// The API's reference, drawn from its OpenAPI document, with a form to try each call.

import { fill, h, problem, table } from "./dom.js";

const spec = await (await fetch("openapi.json")).json();

const resolved = (schema) =>
  schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema;
const prose = (text = "") =>
  text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function typeOf(schema) {
  if (schema.format === "binary") return "file";
  if (schema.anyOf)
    return schema.anyOf
      .map(typeOf)
      .filter((type) => type !== "null")
      .join(", ");
  return schema.type ?? "any";
}

function answer(schema) {
  const item = resolved(schema.items ?? schema);
  const rows = Object.entries(item.properties).map(([name, field]) => [
    h("code", name),
    typeOf(field),
    prose(field.description),
  ]);
  return table([schema.items ? "Each row of the answer" : "Answer", "Type", "Meaning"], rows);
}

function operation(path, method, { description, requestBody, responses }) {
  const fields = Object.entries(
    requestBody?.content["multipart/form-data"].schema.properties ?? {},
  );
  const result = h("div", { role: "status" });
  async function onsubmit(event) {
    event.preventDefault();
    const body = requestBody && new FormData(event.target);
    try {
      const reply = await fetch(`.${path}`, { method, body });
      fill(
        result,
        h(
          "pre",
          `${reply.status} ${reply.statusText}\n${JSON.stringify(await reply.json(), null, 2)}`,
        ),
      );
    } catch (error) {
      fill(result, problem(error));
    }
  }
  const input = (name, field) =>
    h("input", {
      name,
      type: typeOf(field) === "file" ? "file" : "text",
      "aria-label": name,
      placeholder: JSON.stringify(field.default ?? undefined),
    });
  const refusals = Object.entries(responses).filter(([status]) => status >= 400);
  return h(
    "form.panel.stack",
    { onsubmit },
    h("h2", h("span.soft", method.toUpperCase()), ` ${path}`),
    h("p", prose(description)),
    fields.length > 0 &&
      table(
        ["Field", "Type", "Meaning", "Try it"],
        fields.map(([name, field]) => [
          h("code", name),
          typeOf(field),
          prose(field.description),
          input(name, field),
        ]),
      ),
    h(".row", h("button.primary", "Send")),
    result,
    answer(responses[200].content["application/json"].schema),
    refusals.length > 0 &&
      table(
        ["Refusal", "Meaning"],
        refusals.map(([status, about]) => [status, about.description]),
      ),
  );
}

fill(
  document.querySelector("main"),
  h("h1", `${spec.info.title} ${spec.info.version}`),
  h("p", prose(spec.info.description)),
  h(
    "pre",
    `curl -F image=@meme.jpg --form-string text="its caption" ${new URL("predict", location)}`,
  ),
  Object.entries(spec.paths).map(([path, methods]) =>
    Object.entries(methods).map(([method, about]) => operation(path, method, about)),
  ),
);
