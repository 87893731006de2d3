//! Calls over Thrift's framed binary protocol. An answer is read as a tree, since few of its fields are wanted.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TMapIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_FRAME_BYTES: u32 = 64 << 20;
const MAX_DEPTH: usize = 32;

/// Any value of Thrift's.
pub enum Node {
    Nothing,
    Number(f64),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Struct(Vec<(i16, Node)>),
}

/// What is absent, or of another type, reads as empty.
impl Node {
    pub fn field(&self, id: i16) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Nothing };
        fields.iter().find(|(other, _)| *other == id).map_or(&Self::Nothing, |(_, node)| node)
    }

    pub fn number(&self) -> f64 {
        if let Self::Number(number) = self { *number } else { 0.0 }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn is_present(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    fn kind(&self) -> TType {
        match self {
            Self::Nothing => TType::Void,
            Self::Number(_) => TType::I32,
            Self::Text(_) => TType::String,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }

    /// As far as arguments need: numbers are of 32 bits, and a map is from texts to numbers.
    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Nothing | Self::List(_) => unreachable!("invariant: no call takes one"),
            Self::Number(number) => out.write_i32(*number as i32),
            Self::Text(text) => out.write_string(text),
            Self::Map(entries) => {
                out.write_map_begin(&TMapIdentifier::new(TType::String, TType::I32, entries.len() as i32))?;
                for (key, value) in entries {
                    key.write(out)?;
                    value.write(out)?;
                }
                Ok(())
            }
            Self::Struct(fields) => {
                for (id, node) in fields {
                    out.write_field_begin(&TFieldIdentifier {
                        name: None,
                        field_type: node.kind(),
                        id: Some(*id),
                    })?;
                    node.write(out)?;
                }
                out.write_field_stop()
            }
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        let inner = |input: &mut dyn TInputProtocol, kind| Self::read(input, kind, depth + 1);
        Ok(match kind {
            _ if depth > MAX_DEPTH => return Err("its answer is nested too deeply".into()),
            TType::I32 => Self::Number(input.read_i32()?.into()),
            TType::I64 => Self::Number(input.read_i64()? as f64),
            TType::Double => Self::Number(input.read_double()?),
            TType::String => Self::Text(String::from_utf8_lossy(&input.read_bytes()?).into_owned()),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List((0..list.size).map(|_| inner(input, list.element_type)).collect::<Result<_, _>>()?)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let [key, value] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Void));
                Self::Map(
                    (0..map.size)
                        .map(|_| Ok((inner(input, key)?, inner(input, value)?)))
                        .collect::<thrift::Result<_>>()?,
                )
            }
            TType::Struct => {
                let mut fields = Vec::new();
                loop {
                    match input.read_field_begin()? {
                        TFieldIdentifier { field_type: TType::Stop, .. } => break Self::Struct(fields),
                        TFieldIdentifier { field_type, id, .. } => {
                            fields.push((id.unwrap_or(0), inner(input, field_type)?))
                        }
                    }
                }
            }
            other => input.skip(other).map(|()| Self::Nothing)?,
        })
    }
}

/// Gives the call's result, or what it threw.
pub fn call(address: &str, method: &str, arguments: Vec<Node>) -> Result<Node, Error> {
    let mut request = Vec::new();
    let mut out = TBinaryOutputProtocol::new(&mut request, true);
    let written = out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1));
    written
        .and_then(|()| Node::Struct((1..).zip(arguments).collect()).write(&mut out))
        .map_err(|error| Error::Protocol(error.to_string()))?;

    let answer = exchange(address, &request).map_err(|error| {
        Error::Unreachable(format!("cannot reach Storm's nimbus at {address}: {error}; give its Thrift port, which must not need SASL or TLS"))
    })?;
    let mut input = TBinaryInputProtocol::new(&answer[..], true);
    let read = input.read_message_begin().and_then(|_| Node::read(&mut input, TType::Struct, 0));
    let Ok(Node::Struct(fields)) = read else {
        return Err(Error::Protocol(format!("{address} did not answer as Storm's nimbus does")));
    };
    match fields.into_iter().next() {
        None => Ok(Node::Nothing),
        Some((0, result)) => Ok(result),
        // Storm's own exceptions have their message in a field, and Thrift's are that message.
        Some((_, thrown)) => Err(Error::Refused(format!(
            "Storm refused {method}: {}{}",
            thrown.text().escape_debug(),
            thrown.field(1).text().escape_debug()
        ))),
    }
}

fn exchange(address: &str, request: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut attempts =
        address.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, TIMEOUT));
    let first = attempts.next().unwrap_or_else(|| Err(std::io::ErrorKind::NotFound.into()));
    let mut socket = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat())?;
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    if length > MAX_FRAME_BYTES {
        return Err(std::io::Error::other("its answer is no frame of up to 64 MiB"));
    }
    let mut answer = vec![0; length as usize];
    socket.read_exact(&mut answer).map(|()| answer)
}
