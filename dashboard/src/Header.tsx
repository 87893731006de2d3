import { signOut, token } from "./api/token";
import { type Form, isServer } from "./api/types";
import type { Route } from "./route";
import { ThemeSwitch } from "./ThemeSwitch";

const LINKS = [
  { page: "cluster", href: "#/", title: "Cluster" },
  { page: "cost", href: "#/cost", title: "Cluster cost" },
  { page: "query", href: "#/query", title: "New query" },
];

/** Without a page, it stands above the sign-in form. */
export function Header({ page, form }: { page?: Route["page"]; form?: Form }) {
  const links = LINKS.filter((link) => link.page === "cluster" || isServer(form));
  return (
    <header class="top">
      <a class="brand" href="#/">
        <img src="icon.svg" alt="" width="22" height="22" /> isobar
      </a>
      {page && (
        <nav aria-label="Pages">
          {links.map((link) => (
            <a href={link.href} aria-current={link.page === page ? "page" : undefined}>
              {link.title}
            </a>
          ))}
        </nav>
      )}
      <span class="spacer" />
      <ThemeSwitch />
      {token.get() && <button onClick={signOut}>Sign out</button>}
    </header>
  );
}
