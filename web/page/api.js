// Calls to the server. Addresses are relative, so the page also works under a proxy's prefix.

/** A query string without the empty values. An array gives its name once for each item. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value].flat().map((item) => [name, item]),
  );
  const text = new URLSearchParams(
    pairs.filter(([, value]) => value != null && value !== ""),
  ).toString();
  return text && `?${text}`;
}

async function call(address, options) {
  const answer = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError"
      ? error
      : new Error("the server does not answer. Is hmfs serve running?");
  });
  if (answer.status === 401) location.reload();
  if (answer.ok) return answer.json();
  const refusal = await answer
    .json()
    .catch(() => ({ detail: `the server answered ${answer.status}.` }));
  throw new Error(refusal.detail);
}

export const get = (path, values = {}, signal) => call(`api/${path}${query(values)}`, { signal });

export function post(path, values) {
  const headers = { "Content-Type": "application/json" };
  return call(`api/${path}`, { method: "POST", headers, body: JSON.stringify(values) });
}

export function search(fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) body.append(name, value);
  return call("api/search", { method: "POST", body, signal });
}
