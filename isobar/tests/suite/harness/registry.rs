//! A real schema registry, with Confluent's API.

use reqwest::blocking::Client;
use serde_json::Value;

use super::services::{REGISTRY_API, Service};

/// It ends when this is dropped.
pub struct Registry {
    pub url: String,
    client: Client,
    _service: Service,
}

impl Registry {
    pub fn start() -> Self {
        let service = Service::schema_registry();
        let url = format!("http://{}{REGISTRY_API}", service.address);
        Self { url, client: Client::builder().no_proxy().build().unwrap(), _service: service }
    }

    /// Gives the schema's id. `request` has the schema, and any type and references.
    pub fn register(&self, subject: &str, request: Value) -> u8 {
        let post = self.client.post(format!("{}/subjects/{subject}/versions", self.url));
        let answer: Value = post.json(&request).send().unwrap().json().unwrap();
        answer["id"].as_u64().unwrap_or_else(|| panic!("{answer}")) as u8
    }

    /// The subject's newest schema, with its id.
    pub fn latest(&self, subject: &str) -> Value {
        self.client
            .get(format!("{}/subjects/{subject}/versions/latest", self.url))
            .send()
            .unwrap()
            .json()
            .unwrap()
    }
}
