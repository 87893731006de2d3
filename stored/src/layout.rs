//! Stored layouts that a working value is written in directly, with no copy.

/// Declares the fields or variants in which a type is stored, and makes that its only serialized form.
///
/// The order here is the stored order, whatever the type's own is. A type that gains, loses or retypes a field
/// no longer compiles against its layout.
#[macro_export]
macro_rules! layout {
    ($keyword:ident $name:ident<$parameter:ident> $($body:tt)+) => {
        $crate::layout!(@ $keyword $name [$parameter] $($body)+);
    };
    ($keyword:ident $name:ident $($body:tt)+) => {
        $crate::layout!(@ $keyword $name [] $($body)+);
    };
    (@ $keyword:ident $name:ident [$($parameter:ident)?] $($body:tt)+) => {
        const _: () = {
            use $name as Working;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(remote = "Working")]
            $keyword Stored<$($parameter)?> $($body)+

            impl<$($parameter: serde::Serialize)?> serde::Serialize for Working<$($parameter)?> {
                #[inline]
                fn serialize<Out: serde::Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
                    Stored::serialize(self, out)
                }
            }

            impl<'de, $($parameter: serde::Deserialize<'de>)?> serde::Deserialize<'de> for Working<$($parameter)?> {
                #[inline]
                fn deserialize<In: serde::Deserializer<'de>>(input: In) -> Result<Self, In::Error> {
                    Stored::deserialize(input)
                }
            }
        };
    };
}

#[cfg(test)]
mod tests {
    #[derive(Debug, PartialEq)]
    struct Reordered {
        second: u8,
        first: Choice,
    }

    #[derive(Debug, PartialEq)]
    enum Choice {
        Later(u8),
        Earlier,
    }

    layout!(
        struct Reordered {
            first: Choice,
            second: u8,
        }
    );
    layout!(
        enum Choice {
            Earlier,
            Later(u8),
        }
    );

    #[test]
    fn the_layout_alone_decides_the_bytes() {
        let value = Reordered { second: 9, first: Choice::Later(7) };
        assert_eq!(postcard::to_stdvec(&value).unwrap(), [1, 7, 9]);
        assert_eq!(postcard::from_bytes(&[0, 9]), Ok(Reordered { second: 9, first: Choice::Earlier }));
    }
}
