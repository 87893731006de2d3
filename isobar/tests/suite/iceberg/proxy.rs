//! Stands before a REST catalog, and mishandles one commit when it is told to.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::harness::process::wait_for;
use crate::harness::services::{LOOPBACK, read_request};

#[derive(Clone, Copy)]
pub enum Fault {
    /// The catalog makes the commit, and the client is told 503.
    LosesAnswer,
    /// The commit is kept back, and the client waits.
    Delays,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    catalog: String,
    expected: Arc<Mutex<Option<Fault>>>,
    mishandled: Arc<Mutex<Option<String>>>,
}

impl Proxy {
    pub fn start(catalog: &str) -> Self {
        let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            catalog: catalog.trim_start_matches("http://").into(),
            expected: Arc::default(),
            mishandled: Arc::default(),
        };
        let serving = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = serving.clone();
                std::thread::spawn(move || proxy.serve(client));
            }
        });
        proxy
    }

    pub fn expect(&self, fault: Fault) {
        *self.expected.lock().unwrap() = Some(fault);
    }

    /// Gives the request that was mishandled.
    pub fn wait_for_fault(&self) -> String {
        wait_for("a commit", || self.mishandled.lock().unwrap().take())
    }

    /// Gives the catalog's answer, after which it closes the connection.
    pub fn pass_on(&self, request: &str) -> Vec<u8> {
        let mut catalog = TcpStream::connect(&self.catalog).unwrap();
        catalog.write_all(request.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes()).unwrap();
        let mut answer = Vec::new();
        catalog.read_to_end(&mut answer).unwrap();
        answer
    }

    fn serve(&self, mut client: TcpStream) {
        let Some(request) = read_request(&client) else { return };
        let fault = self.expected.lock().unwrap().take_if(|_| request.contains("add-snapshot"));
        let answer = match fault {
            None => self.pass_on(&request),
            Some(Fault::LosesAnswer) => {
                assert!(self.pass_on(&request).starts_with(b"HTTP/1.1 200"));
                b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n".into()
            }
            Some(Fault::Delays) => Vec::new(),
        };
        if fault.is_some() {
            *self.mishandled.lock().unwrap() = Some(request);
        }
        let _ = client.write_all(&answer);
        if answer.is_empty() {
            let _ = client.read(&mut [0]);
        }
    }
}
