//! The options of `iceberg`.

use isobar_types::option_type::{BOOLEAN, OptionType, SIZE, TEXT};
use serde::{Deserialize, Serialize};

use crate::{ignored, option};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CatalogType {
    Rest,
    Hadoop,
}

const CATALOG_TYPES: OptionType<CatalogType> =
    OptionType::OneOf(&[("rest", CatalogType::Rest), ("hadoop", CatalogType::Hadoop)]);
const CATALOG_CLASSES: OptionType<CatalogType> = OptionType::OneOf(&[
    ("org.apache.iceberg.rest.RESTCatalog", CatalogType::Rest),
    ("org.apache.iceberg.hadoop.HadoopCatalog", CatalogType::Hadoop),
]);
/// Each with the name that the `parquet` crate has for it.
pub const CODECS: OptionType<&str> = OptionType::OneOf(&[
    ("zstd", "ZSTD(1)"),
    ("snappy", "SNAPPY"),
    ("gzip", "GZIP(6)"),
    ("lz4", "LZ4_RAW"),
    ("uncompressed", "UNCOMPRESSED"),
]);

crate::options! {
    pub fn of_table;
    /// A `hadoop` catalog is only a folder, on a disk or on S3.
    CATALOG_TYPE: CatalogType = option("catalog-type", CATALOG_TYPES).otherwise("required, or the next");
    /// The same, by its class.
    CATALOG_CLASS: CatalogType = option("catalog-impl", CATALOG_CLASSES);
    /// The table's namespace, with `.` between its levels. It is made if it is not there.
    DATABASE: String = option("catalog-database", TEXT).default("default_database");
    /// The table's name there. It is made if it is not there.
    TABLE: String = option("catalog-table", TEXT).otherwise("the script's name for it");
    /// Whether a row replaces the one with its key. An updating query's rows always do.
    UPSERTS: bool = option("write.upsert.enabled", BOOLEAN).formerly("upsert-enabled").otherwise("if it has a `PRIMARY KEY`");
    /// How a new table is partitioned after its `PARTITIONED BY`, such as `day(ts), bucket(16, id), truncate(2, code)`. This
    /// option is isobar's own.
    PARTITIONING: String = option("partitioning", TEXT);
    /// Where a REST catalog is to put a new table.
    LOCATION: String = option("location", TEXT).otherwise("the catalog's choice");
    /// A file ends at this size, and at each checkpoint.
    FILE_BYTES: u64 = option("write.target-file-size-bytes", SIZE).otherwise("the table's property, or 128 MiB if that is less");
    /// How files are compressed.
    CODEC: &'static str = option("write.parquet.compression-codec", CODECS).otherwise("the table's property, or `zstd`");
    /// No other is supported.
    FORMAT_VERSION: () = option("format-version", OptionType::OneOf(&[("2", ())])).default("2");
    /// No other is supported.
    FILE_FORMAT: () = option("write.format.default", OptionType::OneOf(&[("parquet", ())])).default("parquet");
    _ = ignored("catalog-name");
    _ = ignored("property-version");
    _ = ignored("cache-enabled");
    _ = ignored("commit.retry.num-retries");
    _ = ignored("commit.retry.min-wait-ms");
    _ = ignored("commit.retry.max-wait-ms");
    _ = ignored("io-impl");
    _ = ignored("write.distribution-mode");
}

crate::options! {
    pub fn of_services;
    /// The URL of a REST catalog.
    URI: String = option("uri", TEXT);
    /// The folder of a `hadoop` catalog, or the name that a REST catalog knows a warehouse by.
    WAREHOUSE: String = option("warehouse", TEXT);
    /// What comes after `/v1/` in a REST catalog's routes.
    PREFIX: String = option("prefix", TEXT).otherwise("what the catalog says");
    /// A bearer token for the catalog.
    TOKEN: String = option("token", TEXT).secret();
    /// `ID:SECRET`, for which an OAuth 2 issuer gives tokens.
    CREDENTIAL: String = option("credential", TEXT).secret();
    /// That issuer's token endpoint.
    TOKEN_URL: String = option("oauth2-server-uri", TEXT).otherwise("the catalog's own");
    /// The scope of those tokens.
    SCOPE: String = option("scope", TEXT).otherwise("`catalog`");
    /// With `sigv4`, requests to the catalog are signed as Amazon's are.
    AUTH_TYPE: String = option("rest.auth.type", TEXT);
    /// With `true`, the same.
    IS_SIGNED: String = option("rest.sigv4-enabled", TEXT);
    /// The region that they are signed for.
    SIGNING_REGION: String = option("rest.signing-region", TEXT).otherwise("that of S3");
    /// The service that they are signed for, such as `glue` or `s3tables`.
    SIGNING_NAME: String = option("rest.signing-name", TEXT).otherwise("`execute-api`");
    /// The key that they are signed with.
    SIGNING_KEY: String = option("rest.access-key-id", TEXT).otherwise("that of S3");
    /// Its secret.
    SIGNING_SECRET: String = option("rest.secret-access-key", TEXT).secret();
    /// Where S3 is.
    ENDPOINT: String = option("s3.endpoint", TEXT).otherwise("the catalog's, or `AWS_ENDPOINT`");
    /// The key for S3.
    KEY: String = option("s3.access-key-id", TEXT).otherwise("one that the catalog lends, or the worker's");
    /// Its secret.
    SECRET: String = option("s3.secret-access-key", TEXT).secret();
    /// What a temporary key comes with.
    SESSION_TOKEN: String = option("s3.session-token", TEXT).secret();
    /// The region of S3.
    REGION: String = option("client.region", TEXT).formerly("s3.region").otherwise("the catalog's, or `AWS_REGION`");
    _ = ignored("s3.path-style-access");
}
