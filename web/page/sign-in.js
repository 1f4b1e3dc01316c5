document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const headers = { Authorization: `Bearer ${document.querySelector("#token").value.trim()}` };
  const answer = await fetch("session", { method: "POST", headers }).catch(() => null);
  if (answer?.ok) location.reload();
  else document.querySelector(".error").hidden = false;
});
