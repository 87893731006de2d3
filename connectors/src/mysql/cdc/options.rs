//! The options that only `mysql-cdc` has.

use isobar_types::option_type::{BOOLEAN, TEXT, count};

use crate::{ignored, option};

crate::options! {
    pub fn all;
    /// The server's port.
    PORT: u16 = option("port", count()).default("3306");
    /// The zone in which a MySQL `TIMESTAMP` is shown if it is declared `TIMESTAMP`, and a `DATETIME` is read if it is
    /// declared `TIMESTAMP_LTZ`.
    ZONE: String = option("server-time-zone", TEXT).otherwise("the server's");
    /// Captures a table even if a foreign key can change its rows with no entry in the log. This option is isobar's own.
    ACCEPTS_CASCADES: bool = option("scan.ignore-unlogged-cascades", BOOLEAN).default("false");
    /// As `sslMode` in a JDBC URL.
    SSL_MODE: String = option("jdbc.properties.sslMode", TEXT).otherwise("`PREFERRED`");
    /// As `useSSL` there.
    USES_SSL: String = option("jdbc.properties.useSSL", TEXT);
    /// As `serverSslCert` there.
    AUTHORITY: String = option("jdbc.properties.serverSslCert", TEXT);
    _ = ignored("server-id");
    _ = ignored("heartbeat.interval");
    _ = ignored("jdbc.properties.allowPublicKeyRetrieval");
    _ = ignored("jdbc.properties.tinyInt1isBit");
}
