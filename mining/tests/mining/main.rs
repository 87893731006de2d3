//! Each algorithm against a naive one, on seeded inputs.

#![cfg(test)]

mod clustream;
mod determinization;
mod itemsets;

/// What a checkpoint would give back.
fn restored<T: serde::Serialize + serde::de::DeserializeOwned>(state: &T) -> T {
    postcard::from_bytes(&postcard::to_stdvec(state).unwrap()).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl ToString>, cause: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(cause), "{message}");
}
