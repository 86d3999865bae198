//! A bucket of S3, Google Cloud Storage or Azure, and who we are to it.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, resolve_bucket_region};
use object_store::azure::{MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{GetOptions, ObjectStore, RetryConfig};
use tokio::sync::OnceCell;

use super::config::{Config, Signing};
use super::fault::Fault;
use super::transport::{Answer, Connector, Tag};
use super::web::client_options;
use crate::store::url::Service;

/// A metadata service that is there answers in milliseconds.
const METADATA_WAIT: Duration = Duration::from_secs(3);

pub(super) trait Api: ObjectStore + PaginatedListStore + MultipartStore {
    /// Gets credentials, unless it has some that are still good.
    fn sign_in(&self) -> BoxFuture<'_, object_store::Result<()>>;
}

macro_rules! api {
    ($($store:ty),*) => {$(
        impl Api for $store {
            fn sign_in(&self) -> BoxFuture<'_, object_store::Result<()>> {
                self.credentials().get_credential().map_ok(drop).boxed()
            }
        }
    )*};
}
api!(AmazonS3, GoogleCloudStorage, MicrosoftAzure);

pub(super) struct Bucket {
    service: Service,
    /// What follows the scheme.
    name: String,
    config: Config,
    first: Arc<dyn Api>,
    /// With [`Signing::OnceRefused`], the same bucket with the machine's own credentials, if it has any.
    as_machine: OnceCell<Option<Arc<dyn Api>>>,
}

impl Bucket {
    pub async fn connect(service: Service, name: &str, mut config: Config) -> Result<Self, Fault> {
        // S3 does not pass a request on to the bucket's region.
        if service == Service::S3 && config.endpoint().or(config.get("aws_region")).is_none() {
            let options = client_options(&config);
            let region = config.limits.timed(resolve_bucket_region(name, &options)).await;
            config.pairs.extend(region.ok().and_then(Result::ok).map(|region| ("aws_region".into(), region)));
        }
        let first = build(service, name, &config, config.signing == Signing::Given)?;
        Ok(Self { service, name: name.into(), config, first, as_machine: OnceCell::new() })
    }

    /// One try of `request`.
    pub async fn ask<T, F>(&self, request: impl Fn(Arc<dyn Api>) -> F) -> Result<T, Fault>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let signed = match self.config.signing {
            Signing::Given => Some(&self.first),
            _ => self.as_machine.get().and_then(Option::as_ref),
        };
        if let Some(api) = signed {
            // Apart from the request, so that a 404 from the giver of tokens is not taken for a missing object.
            api.sign_in().await.map_err(|error| {
                let fault = Fault::of(error);
                let text = format!("getting credentials failed: {fault}");
                Fault { kind: ErrorKind::Other, status: None, text, ..fault }
            })?;
            return request(api.clone()).await.map_err(Fault::of);
        }
        let fault = match request(self.first.clone()).await.map_err(Fault::of) {
            // Azure tells strangers that a private container is not there.
            Err(fault) if fault.is_refusal() || (self.service == Service::Azure && fault.is_missing()) => fault,
            outcome => return outcome,
        };
        if self.config.signing == Signing::OnceRefused
            && let Some(api) = self.as_machine.get_or_init(|| self.machine()).await
        {
            return request(api.clone()).await.map_err(Fault::of);
        }
        let remedy =
            "the request was not signed, so for a private bucket give keys in storage_options or the environment";
        Err(Fault { text: format!("{fault}; {remedy}"), ..fault })
    }

    async fn machine(&self) -> Option<Arc<dyn Api>> {
        let api = build(self.service, &self.name, &self.config, true).ok()?;
        tokio::time::timeout(METADATA_WAIT, api.sign_in()).await.ok()?.ok()?;
        Some(api)
    }

    pub async fn get(&self, key: &str, bytes: Range<u64>, if_match: Option<String>) -> Result<Answer, Fault> {
        let (key, options) = (&key_path(key)?, &GetOptions::new().with_range(Some(bytes)).with_if_match(if_match));
        let got = self.ask(|api| async move { api.get_opts(key, options.clone()).await }).await?;
        let (length, tag, range) = (got.meta.size, Tag::of(got.meta.e_tag.as_deref(), None), got.range.clone());
        Ok(Answer { length: Some(length), tag, range: Some(range), body: got.into_stream().map_err(Fault::of).boxed() })
    }
}

pub(super) fn key_path(key: &str) -> Result<object_store::path::Path, Fault> {
    object_store::path::Path::parse(key).map_err(Fault::of)
}

fn build(service: Service, name: &str, config: &Config, signs: bool) -> Result<Arc<dyn Api>, Fault> {
    macro_rules! built {
        ($builder:expr) => {{
            let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
            let mut builder = $builder.with_http_connector(Connector).with_retry(retry);
            for (name, value) in &config.pairs {
                builder = builder.with_config(name.parse().map_err(Fault::of)?, value);
            }
            Arc::new(builder.with_skip_signature(!signs).build().map_err(|error| refused_settings(error, config))?)
        }};
    }
    Ok(match service {
        // Not every maker's S3 deletes in bulk.
        Service::S3 => built!(AmazonS3Builder::new().with_url(format!("s3://{name}")).with_disable_bulk_delete(true)),
        Service::Google => built!(GoogleCloudStorageBuilder::new().with_url(format!("gs://{name}"))),
        Service::Azure => built!(MicrosoftAzureBuilder::new().with_url(format!("az://{name}"))),
        Service::Http => unreachable!("a web server is no bucket"),
    })
}

/// The library may quote a value, such as a key that was given in place of its file's path.
fn refused_settings(error: object_store::Error, config: &Config) -> Fault {
    let mut text = error.to_string();
    for (name, value) in config.pairs.iter().filter(|(_, value)| value.len() > 5) {
        text = text.replace(value, &format!("<{name}>"));
    }
    // What is left in quotes is a part of one.
    let text = text.split(['"', '`']).next().unwrap_or_default().replace(char::is_control, " ");
    Fault::invalid(format!("the storage options or their variables were refused: {}", text.trim_end()))
}
