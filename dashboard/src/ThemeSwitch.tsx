import { useLayoutEffect, useState } from "preact/hooks";

const KEY = "isobar.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

/** The page follows the system's theme until the user chooses the other. */
export function ThemeSwitch() {
  const [chosen, setChosen] = useState(() => localStorage.getItem(KEY));
  const [usual, setUsual] = useState(systemTheme);
  const theme = chosen ?? usual;
  const other = theme === "dark" ? "light" : "dark";

  useLayoutEffect(() => {
    const follow = () => setUsual(systemTheme());
    system.addEventListener("change", follow);
    return () => system.removeEventListener("change", follow);
  }, []);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    // A canvas does not follow the style sheet by itself.
    dispatchEvent(new Event("themechange"));
  }, [theme]);

  const toggle = () => {
    if (other === usual) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    setChosen(localStorage.getItem(KEY));
  };
  return <button onClick={toggle}>{other === "dark" ? "Dark" : "Light"}</button>;
}

function systemTheme(): string {
  return system.matches ? "dark" : "light";
}
