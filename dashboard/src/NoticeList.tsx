import { dismiss, notices } from "./notices";
import { useStore } from "./store";

export function NoticeList() {
  return (
    <section class="notices" aria-label="Notices" aria-live="polite">
      {useStore(notices).map((notice) => (
        <div key={notice} class={`notice ${notice.tone}`}>
          <p class="verbatim">
            <strong>{notice.subject}:</strong> {notice.text}
          </p>
          <button class="link" onClick={() => dismiss(notice)}>
            Dismiss
          </button>
        </div>
      ))}
    </section>
  );
}
