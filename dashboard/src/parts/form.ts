/** Keeps a form from leaving the page, and gives a way to read its fields by name. */
export function fieldsOf(event: Event): (name: string) => string {
  event.preventDefault();
  const fields = new FormData(event.currentTarget as HTMLFormElement);
  return (name) => {
    const value = fields.get(name);
    return typeof value === "string" ? value.trim() : "";
  };
}
