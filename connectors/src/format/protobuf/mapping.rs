//! Pairs each column with a field of a message, and checks once that their types fit.

use isobar_types::{Field, Type, nearest};
use protox::prost::Message as _;
use protox::prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Held,
};

/// The columns of a table, or the fields of a `ROW`, in one type of message.
pub struct RowMapping {
    pub message: MessageDescriptor,
    /// `None` for one that the message has no field for.
    pub columns: Vec<(Field, Option<FieldMapping>)>,
}

/// A field, with what each row needs to know of it.
pub struct FieldMapping {
    pub field: FieldDescriptor,
    pub mapping: Mapping,
    pub number: u32,
    /// Whether it can be absent, and not merely zero.
    pub has_presence: bool,
    /// The numbers of the other fields in its `oneof`.
    pub rivals: Vec<u32>,
    /// A message that has only this field, at its default.
    pub default: Vec<u8>,
}

/// How a SQL value is held.
pub enum Mapping {
    Scalar(Kind),
    /// As the one field of `Int32Value` or its like.
    Wrapper(Kind),
    Standard(Standard),
    Row(RowMapping),
    Repeated(Box<Mapping>),
    Map(Box<Mapping>, Box<Mapping>),
}

/// The messages that stand for a SQL type.
#[derive(Clone, Copy)]
pub enum Standard {
    Timestamp,
    Date,
    TimeOfDay,
    Decimal,
}

impl RowMapping {
    /// A field is found by its name, or else by its name in JSON or in another case.
    pub fn new(columns: &[Field], message: &MessageDescriptor) -> Result<Self, String> {
        let pair = |column: &Field| {
            let name = &column.name;
            let is_spare = |field: &FieldDescriptor| columns.iter().all(|other| other.name != field.name());
            let is_alike = |field: &FieldDescriptor| {
                field.json_name() == name || field.name().eq_ignore_ascii_case(name)
            };
            let field =
                message.get_field_by_name(name).or_else(|| message.fields().filter(is_spare).find(is_alike));
            Ok((column.clone(), field.map(|field| FieldMapping::new(&column.kind, field)).transpose()?))
        };
        Ok(Self {
            message: message.clone(),
            columns: columns.iter().map(pair).collect::<Result<_, String>>()?,
        })
    }

    /// Refuses a column, or a field inside one, that the message has no field for.
    pub fn check_complete(&self) -> Result<(), String> {
        if let Some((Field { name, .. }, _)) = self.columns.iter().find(|(_, found)| found.is_none()) {
            let names = Vec::from_iter(self.message.fields().map(|field| field.name().to_owned()));
            let (near, _) = nearest(name, names.iter().map(String::as_str)).unwrap_or_default();
            let message = self.message.full_name();
            return Err(format!("the message {message} has no field for `{name}`; the nearest is `{near}`"));
        }
        self.nested().try_for_each(Self::check_complete)
    }

    /// Refuses a `required` field that no column fills.
    pub fn check_required(&self) -> Result<(), String> {
        let is_left_out = |field: &FieldDescriptor| {
            field.cardinality() == Cardinality::Required && self.found().all(|found| found.field != *field)
        };
        match self.message.fields().find(is_left_out) {
            Some(field) => Err(format!("the field {} is required; add a column for it", field.full_name())),
            None => self.nested().try_for_each(Self::check_required),
        }
    }

    fn found(&self) -> impl Iterator<Item = &FieldMapping> {
        self.columns.iter().filter_map(|(_, found)| found.as_ref())
    }

    fn nested(&self) -> impl Iterator<Item = &Self> {
        self.found().filter_map(|found| found.mapping.row())
    }
}

impl FieldMapping {
    fn new(kind: &Type, field: FieldDescriptor) -> Result<Self, String> {
        let single = |kind, held| Mapping::new(kind, held)?.ok_or_else(|| misfit(&field, kind));
        let mapping = match (kind, field.kind()) {
            _ if field.is_group() => {
                return Err(format!(
                    "the field {} is a group, which is not supported; leave it out",
                    field.full_name()
                ));
            }
            (Type::Map(key, value), Kind::Message(entry)) if field.is_map() => Mapping::Map(
                single(key, entry.map_entry_key_field().kind())?.into(),
                single(value, entry.map_entry_value_field().kind())?.into(),
            ),
            (Type::Array(element), held) if field.is_list() => {
                Mapping::Repeated(single(element, held)?.into())
            }
            _ if field.cardinality() == Cardinality::Repeated => return Err(misfit(&field, kind)),
            (_, held) => single(kind, held)?,
        };
        let number = field.number();
        let in_oneof = field
            .containing_oneof()
            .map(|oneof| Vec::from_iter(oneof.fields().map(|member| member.number())));
        let rivals = in_oneof.into_iter().flatten().filter(|other| *other != number).collect();
        let mut alone = DynamicMessage::new(field.parent_message().clone());
        alone.set_field(&field, Held::default_value_for_field(&field));
        Ok(Self {
            mapping,
            number,
            has_presence: field.supports_presence(),
            rivals,
            default: alone.encode_to_vec(),
            field,
        })
    }
}

impl Mapping {
    /// For one value. `None` if the types do not fit, and an error if those of a field inside them do not.
    fn new(kind: &Type, held: Kind) -> Result<Option<Self>, String> {
        Ok(match (kind, held) {
            (Type::Row(fields), Kind::Message(message)) => {
                Some(Self::Row(RowMapping::new(fields, &message)?))
            }
            (_, Kind::Message(message)) => Self::of_message(kind, &message),
            (_, held) => fits(kind, &held).then_some(Self::Scalar(held)),
        })
    }

    fn of_message(kind: &Type, message: &MessageDescriptor) -> Option<Self> {
        let standard = match (kind, message.full_name()) {
            (Type::Timestamp(_), "google.protobuf.Timestamp") => Standard::Timestamp,
            (Type::Date, "google.type.Date") => Standard::Date,
            (Type::Time(_), "google.type.TimeOfDay") => Standard::TimeOfDay,
            (Type::Decimal(..), "confluent.type.Decimal") => Standard::Decimal,
            _ => {
                let is_wrapper = message.parent_file().name() == "google/protobuf/wrappers.proto";
                let held = message.get_field(1).filter(|_| is_wrapper)?.kind();
                return fits(kind, &held).then_some(Self::Wrapper(held));
            }
        };
        Some(Self::Standard(standard))
    }

    fn row(&self) -> Option<&RowMapping> {
        match self {
            Self::Row(row) => Some(row),
            Self::Repeated(held) | Self::Map(_, held) => held.row(),
            _ => None,
        }
    }
}

/// Whether a number is in range is seen for each value.
fn fits(kind: &Type, held: &Kind) -> bool {
    match held {
        Kind::Bool => *kind == Type::Boolean,
        Kind::String => *kind == Type::String,
        Kind::Bytes => *kind == Type::Bytes,
        Kind::Float | Kind::Double => matches!(kind, Type::Float | Type::Double),
        Kind::Enum(_) if *kind == Type::String => true,
        Kind::Message(_) => false,
        _ => kind.is_integer() || matches!(kind, Type::Decimal(_, 0)),
    }
}

fn misfit(field: &FieldDescriptor, kind: &Type) -> String {
    let shape = match (field.is_map(), field.is_list()) {
        (true, _) => "a map".to_owned(),
        (_, true) => format!("repeated {:?}", field.kind()),
        _ => format!("{:?}", field.kind()),
    };
    format!("the field {} is {shape}, which does not fit {kind}; change the column's type", field.full_name())
}
