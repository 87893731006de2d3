//! The compression that a file's name shows.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Those that a file of text can be read through.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
    Deflate,
}

impl Compression {
    /// `None` for a name that shows none.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Self::Gzip,
            "bz2" => Self::Bzip2,
            "xz" => Self::Xz,
            "zst" | "zstd" => Self::Zstd,
            "deflate" => Self::Deflate,
            _ => return None,
        })
    }

    /// A file may be several compressed ones end to end.
    pub fn decode(self, bytes: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
        let mut bytes = BufReader::new(bytes);
        Ok(match self {
            _ if bytes.fill_buf()?.is_empty() => Box::new(bytes),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
            // Flink and Hadoop mean zlib's stream by this name.
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        })
    }
}
