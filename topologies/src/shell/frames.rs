//! The protocol's messages. Each is JSON, and then a line that says `end`.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::path::Path;

use isobar_dataflow::Batch;
use isobar_security::terminal::printable;
use isobar_types::{Value, json};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::ShellSpec;
use crate::error::ComponentError;
use crate::fields;
use crate::wiring::{DEFAULT_STREAM, Source, Stream, Wiring};

const MAX_FRAME_BYTES: usize = 16 << 20;

/// Why what a subprocess printed is no message, as in "its subprocess …".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FrameError(String);

/// Every field that any message of a subprocess has.
#[derive(Deserialize)]
pub struct Message {
    #[serde(default)]
    pub command: Command,
    /// A spout's id for a tuple keeps its JSON as it was written.
    pub id: Option<Box<RawValue>>,
    pub anchors: Option<Vec<Box<RawValue>>>,
    stream: Option<String>,
    pub task: Option<i64>,
    tuple: Option<Vec<Box<RawValue>>>,
    need_task_ids: Option<bool>,
    pub msg: Option<Json>,
    pub level: Option<u8>,
    pid: Option<Json>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    /// The answer to the handshake.
    #[default]
    #[serde(skip)]
    Pid,
    Emit,
    Ack,
    Fail,
    Sync,
    Log,
    Error,
    Metrics,
}

impl Message {
    pub fn stream(&self) -> &str {
        self.stream.as_deref().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_STREAM)
    }

    /// What an emit is answered with, if it waits for that. Rows are routed later, a batch at a time, so
    /// each reader's first task stands for whichever gets the row.
    pub fn task_ids(&self, wiring: &Wiring) -> Option<String> {
        (self.command == Command::Emit && self.task.is_none() && self.need_task_ids != Some(false)).then(
            || {
                let readers = wiring
                    .streams
                    .iter()
                    .filter(|stream| stream.name == self.stream())
                    .flat_map(|stream| &stream.readers);
                frame(&Json::from_iter(readers.map(|reader| reader.tasks.start)))
            },
        )
    }

    /// The stream of an emit, and its values.
    pub fn emitted<'a>(
        &self,
        wiring: &'a Wiring,
    ) -> Result<(&'a Stream, Vec<Value<'static>>), ComponentError> {
        let stream = &wiring.streams[wiring.route(self.stream(), self.task)?];
        let tuple = self.tuple.iter().flatten();
        if tuple.clone().count() != stream.fields.len() {
            return Err(format!("it emitted {} values on {stream}", tuple.count()).into());
        }
        let values =
            stream.fields.iter().zip(tuple).map(|(field, json)| fields::from_json(field, json.get()));
        Ok((stream, values.collect::<Result<_, _>>()?))
    }
}

/// `None` at the end of the output.
pub fn read(from: &mut impl BufRead) -> Result<Option<Message>, FrameError> {
    let mut text = Vec::new();
    let unreadable = |text: &[u8], why: &str| {
        let start = format!("{:.200}", String::from_utf8_lossy(text).trim());
        FrameError(format!("printed {start:?}, which is no message ({why})"))
    };
    loop {
        let start = text.len();
        let room = MAX_FRAME_BYTES + 1 - text.len();
        if from.take(room as u64).read_until(b'\n', &mut text).unwrap_or(0) == 0 {
            return Ok(None);
        } else if text.len() > MAX_FRAME_BYTES {
            return Err(FrameError("sent a message that is longer than the limit of 16 MiB".into()));
        } else if text.trim_ascii_start().is_empty() {
            text.clear();
        } else if !text.trim_ascii_start().starts_with(b"{") {
            return Err(unreadable(&text, "write anything else to standard error"));
        } else if text[start..].trim_ascii() == b"end" {
            return match serde_json::from_slice::<Message>(&text[..start]) {
                Ok(message) if message.command == Command::Pid && message.pid.is_none() => {
                    Err(unreadable(&text[..start], "it has no command"))
                }
                Ok(message) => Ok(Some(message)),
                Err(error) => {
                    Err(unreadable(&text[..start], &format!("{:.200}", printable(&error.to_string()))))
                }
            };
        }
    }
}

/// Whether [`read`] would surely need no more than these bytes.
pub fn has_whole_frame(bytes: &[u8]) -> bool {
    const END: &[u8] = b"\nend\n";
    bytes.windows(END.len()).any(|window| window == END)
}

pub fn frame(message: &impl std::fmt::Display) -> String {
    format!("{message}\nend\n")
}

/// A spout's command that has no arguments.
pub fn command(name: &str) -> String {
    frame(&format_args!(r#"{{"command":"{name}"}}"#))
}

/// The first message to a subprocess: the configuration, and its place in the topology.
pub fn handshake(spec: &ShellSpec, wiring: &Wiring, task: i64, pid_folder: &Path) -> String {
    let names =
        |fields: &[isobar_types::Field]| Json::from_iter(fields.iter().map(|field| field.name.as_str()));
    let all = wiring.tasks.iter().flat_map(|(id, tasks)| tasks.clone().map(move |task| (task, id)));
    let tasks: BTreeMap<_, _> = all.chain([(task, &wiring.id)]).collect();
    let mut sources = json!({});
    for Source { component, stream, fields, .. } in &wiring.sources {
        sources[component][stream] = names(fields);
    }
    let context = json!({
        "taskid": task,
        "componentid": wiring.id,
        "task->component": tasks,
        "streams": Json::from_iter(wiring.streams.iter().map(|stream| stream.name.as_str())),
        "stream->outputfields": BTreeMap::from_iter(wiring.streams.iter().map(|stream| (&stream.name, names(&stream.fields)))),
        "source->stream->fields": sources,
    });
    frame(&json!({"conf": spec.conf, "context": context, "pidDir": pid_folder.to_string_lossy()}))
}

/// A row as a tuple, without its id and its braces.
pub fn tuple(wiring: &Wiring, batch: &Batch, row: usize) -> String {
    let Source { component, stream, fields, .. } = &wiring.sources[batch.origin.input];
    let task = wiring.task_id(component, batch.origin.task);
    let mut out = String::new();
    for (at, (field, column)) in fields.iter().zip(&batch.columns).enumerate() {
        if at > 0 {
            out.push(',');
        }
        json::write(&field.kind, &Value::at(column, row), &mut out);
    }
    format!(r#""comp":{},"stream":{},"task":{task},"tuple":[{out}]"#, json!(component), json!(stream))
}

pub fn with_id(id: u64, tuple: &str) -> String {
    frame(&format_args!(r#"{{"id":"{id}",{tuple}}}"#))
}

/// A heartbeat or a tick. No real tuple has the id 0.
pub fn from_system(stream: &str, values: &Json) -> String {
    with_id(0, &format!(r#""comp":"__system","stream":"{stream}","task":-1,"tuple":{values}"#))
}

pub fn heartbeat() -> String {
    from_system("__heartbeat", &json!([]))
}

pub fn parse_id(id: &RawValue) -> Option<u64> {
    id.get().trim_matches('"').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(text: &[u8]) -> Result<Option<Message>, FrameError> {
        read(&mut &text[..])
    }

    #[test]
    fn a_message_may_span_lines_and_keeps_its_id_as_written() {
        let text = b"\r\n{\"command\": \"emit\",\r\n \"id\": 12345678901234567890123, \"tuple\": [\"end\"]}\r\nend\r\n";
        assert_eq!(first(text).unwrap().unwrap().id.unwrap().get(), "12345678901234567890123");
        assert!(first(b"{\"command\": \"sync\"}\n").unwrap().is_none());
    }

    #[test]
    fn a_frame_with_any_byte_changed_is_read_or_refused() {
        let good = *b"{\"command\": \"emit\", \"id\": 1, \"task\": 2,\n \"tuple\": [\"a\", {}]}\nend\n";
        let outcomes =
            (0..good.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))).map(|(at, byte)| {
                let mut frame = good;
                frame[at] = byte;
                first(&frame).inspect_err(|why| assert!(!why.0.contains(['\x1b', '\0']), "{why:?}")).is_ok()
            });
        assert!((1000..10_000).contains(&outcomes.filter(|is_read| *is_read).count()));
    }

    #[test]
    fn rubbish_is_named_without_waiting_for_its_end() {
        let endless = read(&mut std::io::BufReader::new(std::io::repeat(b'{')));
        assert!(endless.err().unwrap().0.contains("limit of 16 MiB"));
        for (text, why) in [
            (&b"hello\n"[..], "\"hello\""),
            (b"\xff\x1b[2J\n", "\\u{1b}"),
            (b"{\"command\": \"dance\"}\nend\n", "unknown variant"),
            (b"{}\nend\n", "no command"),
        ] {
            assert!(first(text).err().unwrap().0.contains(why), "{why}");
        }
    }
}
