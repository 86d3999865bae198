//! One bucket or web server, with a pool of connections for each process.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use object_store::client::HttpClient;
use tokio::sync::OnceCell;
use url::Url;

use super::address::Address;
use super::bucket::Bucket;
use super::config::Config;
use super::fault::Fault;
use super::limits::Limits;
use super::transport::{Answer, Tag};
use super::web;
use crate::fork::PerProcess;
use crate::store::StorageOptions;
use crate::store::url::{Service, split};

pub(super) struct Client {
    service: Service,
    root: String,
    config: Config,
    bucket: PerProcess<OnceCell<Bucket>>,
    web: PerProcess<OnceCell<HttpClient>>,
}

impl Client {
    pub fn new(address: &Address, options: &StorageOptions) -> Result<Self, Fault> {
        const LOGIN: &str = ".config/gcloud/application_default_credentials.json";

        let variables = std::env::vars_os().filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
        let service = address.service();
        let has_login = service == Service::Google
            && std::env::var_os("HOME").is_some_and(|it| Path::new(&it).join(LOGIN).exists());
        let config = Config::new(service, &options.0, &Vec::from_iter(variables), has_login)?;
        Ok(Self { service, root: address.root.clone(), config, bucket: PerProcess::new(), web: PerProcess::new() })
    }

    pub fn limits(&self) -> Limits {
        self.config.limits
    }

    pub async fn bucket(&self) -> Result<&Bucket, Fault> {
        let name = split(&self.root).map_or("", |(_, name)| name);
        self.bucket.get().get_or_try_init(|| Bucket::connect(self.service, name, self.config.clone())).await
    }
}

/// An address, with all that it takes to ask for it.
#[derive(Clone)]
pub(super) struct Target {
    pub client: Arc<Client>,
    pub address: Address,
    /// For HTTP. It may hold secrets.
    pub url: Option<Url>,
}

impl Target {
    /// One try at a range, if the object still has `tag`.
    pub async fn get(&self, bytes: Range<u64>, tag: &Tag) -> Result<Answer, Fault> {
        match &self.url {
            Some(url) => self.get_url(url, Some(bytes), tag).await,
            None => {
                let bucket = self.client.bucket().await?;
                self.client.limits().timed(bucket.get(&self.address.key, bytes, tag.if_match())).await?
            }
        }
    }

    pub async fn get_url(&self, url: &Url, bytes: Option<Range<u64>>, tag: &Tag) -> Result<Answer, Fault> {
        let Client { root, config, web, .. } = &*self.client;
        let client = web.get().get_or_try_init(|| async { web::connect(root, config) }).await?;
        config.limits.timed(web::get(client, url, bytes, tag.if_match())).await?
    }

    /// What tells these contents from all others, in any process.
    pub fn identity(&self, length: u64, tag: &Tag) -> Option<String> {
        let config = &self.client.config;
        let server = [config.endpoint(), config.get("azure_storage_account_name")].map(Option::unwrap_or_default);
        let choice = self.url.as_ref().map_or(0, web::choice);
        Some(format!("{server:?} {:?} {choice:x} {length} {:?}", self.address.path(), tag.text()?))
    }
}
