//! A row as a component emits it.

use isobar_types::Value;

/// The values of one row: a tuple such as `(word, 1)` or `(word,)`, or a `Vec` of [`Value`]s.
pub trait Values<'a> {
    /// Gives `take` each value in order.
    fn each(self, take: impl FnMut(Value<'a>));
}

impl<'a> Values<'a> for Vec<Value<'a>> {
    fn each(self, mut take: impl FnMut(Value<'a>)) {
        for value in self {
            take(value);
        }
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: Into<Value<'a>>, $($rest: Into<Value<'a>>),*> Values<'a> for ($first, $($rest),*) {
            #[inline]
            #[allow(non_snake_case)]
            fn each(self, mut take: impl FnMut(Value<'a>)) {
                let ($first, $($rest),*) = self;
                take($first.into());
                $(take($rest.into());)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
