import type { Settings } from "../api/types";
import { fieldsOf } from "../parts/form";
import { isPin } from "./edits";

interface Props {
  settings: Settings;
  /** `null` removes the setting. */
  onChange: (key: string, value: string | null) => void;
}

export function SettingsEditor({ settings, onChange }: Props) {
  const add = (event: SubmitEvent) => {
    const field = fieldsOf(event);
    onChange(field("key"), field("value"));
    (event.currentTarget as HTMLFormElement).reset();
  };
  return (
    <section class="settings" aria-label="Settings">
      <h3>
        Settings <span class="hint">Chosen outside the script, and stronger than its own</span>
      </h3>
      {Object.entries(settings).map(([key, value]) => (
        <div key={key} class="setting">
          <code>{key}</code>
          <input
            aria-label={key}
            value={value}
            readOnly={isPin(key)}
            spellcheck={false}
            onInput={(event) => onChange(key, event.currentTarget.value)}
          />
          <button aria-label={`Remove ${key}`} onClick={() => onChange(key, null)}>
            Remove
          </button>
        </div>
      ))}
      <form class="setting" onSubmit={add}>
        <input name="key" aria-label="New setting" placeholder="slo.latency" required spellcheck={false} />
        <input name="value" aria-label="Its value" placeholder="200 ms" required spellcheck={false} />
        <button>Add</button>
      </form>
    </section>
  );
}
