//! Each of PostgreSQL's built-in types, copied from one table to another.

use crate::harness::database::Database;
use crate::harness::workspace::Workspace;

/// PostgreSQL's type, ours, and values with bars between them.
const TYPES: &str = r#"
boolean; BOOLEAN; t|f
bit(1); BOOLEAN; 1|0
bit(3); STRING; 101
varbit; STRING; 10110
smallint; SMALLINT; -32768
integer; INT; 2147483647
bigint; BIGINT; -9223372036854775808
oid; BIGINT; 4294967295
real; FLOAT; 0.1|NaN|-Infinity
double precision; DOUBLE; 0.30000000000000004|1e-300|NaN|Infinity
numeric(38, 10); DECIMAL(38, 10); 1234567890123456789012345678.0123456789
numeric; STRING; 1.50|NaN
money; STRING; 12.34
money; DECIMAL(19, 2); -1234.56
char(3); CHAR(3); ab
varchar(9); STRING; é "x"\
text; STRING; |NULL|{}
"char"; STRING; a
name; STRING; pg_class
bytea; BYTES; \x00ff5c
date; DATE; 0001-01-01|9999-12-31
time; TIME(3); 23:59:59.999
timetz; STRING; 10:00:00+02
timestamp; TIMESTAMP(6); 1969-12-31 23:59:59.999999
timestamp; TIMESTAMP(9); 2024-05-01 10:00:00.000001
timestamptz; TIMESTAMP_LTZ(6); 1800-01-01 00:00:00+00|2024-11-03 06:30:00.5+00
interval; STRING; 1 year 2 mons -3 days 04:05:06
uuid; STRING; a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11
json; STRING; {"b": 1.50,  "a": [1e3]}|"text"|null
jsonb; STRING; {"a": 12345678901234567890.10}|"text"|7
jsonpath; STRING; $.a[*]
xml; STRING; <a b="1">x</a>
inet; STRING; 192.0.2.1/24|2001:db8::1
cidr; STRING; 192.0.2.0/24
macaddr; STRING; 08:00:2b:01:02:03
macaddr8; STRING; 08:00:2b:01:02:03:04:05
point; STRING; (1.5,2)
line; STRING; {1,2,3}
lseg; STRING; [(1,2),(3,4)]
box; STRING; (3,4),(1,2)
path; STRING; [(1,2),(3,4)]
polygon; STRING; ((0,0),(1,1),(1,0))
circle; STRING; <(1,2),3>
tsvector; STRING; a:1 b
tsquery; STRING; a & !b
pg_lsn; STRING; 16/B374D848
pg_snapshot; STRING; 10:20:14
xid8; STRING; 7
regclass; STRING; pg_class
int4range; STRING; [1,5)|empty
tsrange; STRING; [2024-05-01,2024-05-02)
nummultirange; STRING; {[1.5,2],[3,4)}
integer[]; ARRAY<INT>; {1,NULL}|{}
integer[]; STRING; {1,2}
integer[][]; ARRAY<ARRAY<INT>>; {{1,2},{3,4}}
text[]; ARRAY<STRING>; {"a,b","NULL",NULL,""}
bytea[]; ARRAY<BYTES>; {"\\x00ff"}
timestamptz[]; ARRAY<TIMESTAMP_LTZ(6)>; {"2024-05-01 10:00:00+02"}
numeric(5, 2)[]; ARRAY<DECIMAL(5, 2)>; {1.50}
uuid[]; ARRAY<STRING>; {a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"#;

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn every_built_in_type_is_copied_unchanged() {
    let database = Database::start();
    let workspace = Workspace::empty();
    let mut wrong = Vec::new();
    for line in TYPES.lines().skip(1) {
        let [theirs, ours, values] = Vec::from_iter(line.splitn(3, "; "))[..] else { panic!("{line}") };
        let rows = Vec::from_iter(values.split('|').map(|value| format!("($${value}$$)"))).join(", ");
        // The columns have the names that the connector's own statements use.
        database.query(&format!(
            "DROP TABLE IF EXISTS a, b; CREATE TABLE a (r {theirs}, t int, u int); CREATE TABLE b (LIKE a); INSERT INTO a VALUES {rows}, (NULL)"
        ));
        let table =
            |name| format!("CREATE TABLE {name} (r {ours}, t INT, u INT) WITH ({});", database.table(name));
        let outcome =
            workspace.try_query(&format!("{} {} INSERT INTO b SELECT * FROM a", table("a"), table("b")));
        let [original, copy] = ["a", "b"]
            .map(|name| database.query(&format!("SELECT r::text, r IS NULL FROM {name} ORDER BY 1")));
        if copy != original {
            wrong.push(format!("{line}: {copy:?} {}", outcome.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
