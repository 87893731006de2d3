//! Stands before a REST catalog, issues tokens for it, and mishandles one commit when it is told to.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use reqwest::blocking::Client;

use crate::harness::process::wait_for;
use crate::harness::services::{LOOPBACK, read_request};

#[derive(Clone, Copy)]
pub enum Fault {
    /// The catalog makes the commit, and the client is told 503.
    LosesAnswer,
    /// The commit is kept back, and the client waits.
    Delays,
    /// The client is told this status.
    Refuses(u16),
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
            catalog: catalog.into(),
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

    /// Gives the status and the body of the catalog's answer.
    pub fn pass_on(&self, request: &str) -> (u16, String) {
        let (head, body) = request.split_once("\r\n\r\n").unwrap();
        let words = Vec::from_iter(head.splitn(3, ' '));
        let client = Client::builder().no_proxy().build().unwrap();
        let request = client.request(words[0].parse().unwrap(), format!("{}{}", self.catalog, words[1]));
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let answer = headers
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(body.to_owned())
            .send()
            .unwrap();
        (answer.status().as_u16(), answer.text().unwrap())
    }

    fn serve(&self, mut client: TcpStream) {
        let Some(request) = read_request(&client) else { return };
        let fault = self.expected.lock().unwrap().take_if(|_| request.contains("add-snapshot"));
        let answer = match fault {
            None if request.contains("client_secret=sesame") => {
                Some((200, r#"{"access_token": "lent"}"#.into()))
            }
            // The catalog behind knows nothing of these tokens.
            None => Some(self.pass_on(&request.replace("authorization: Bearer lent\r\n", ""))),
            Some(Fault::LosesAnswer) => {
                assert_eq!(self.pass_on(&request).0, 200);
                Some((503, String::new()))
            }
            Some(Fault::Delays) => None,
            Some(Fault::Refuses(status)) => Some((status, String::new())),
        };
        if fault.is_some() {
            *self.mishandled.lock().unwrap() = Some(request);
        }
        let _ = match answer {
            Some((status, body)) => write!(client, "HTTP/1.0 {status} Status\r\n\r\n{body}"),
            None => client.read(&mut [0]).map(drop),
        };
    }
}
