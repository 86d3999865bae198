//! From `storage_options` and the environment to one service's settings. Nothing here makes a request.

use std::fmt;

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use url::Url;

use super::fault::Fault;
use super::limits::Limits;
use crate::error::quoted;
use crate::store::url::Service;

const BUCKETS: [Service; 3] = [Service::S3, Service::Google, Service::Azure];
const ENDPOINTS: [&str; 4] = ["aws_endpoint_url_s3", "aws_endpoint", "google_base_url", "azure_storage_endpoint"];
/// Any of these says who is asking.
const CREDENTIALS: [&str; 19] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "aws_web_identity_token_file",
    "aws_container_credentials_relative_uri",
    "aws_container_credentials_full_uri",
    "google_service_account",
    "google_service_account_key",
    "google_application_credentials",
    "google_bearer_token",
    "azure_storage_account_key",
    "azure_storage_client_secret",
    "azure_storage_sas_key",
    "azure_storage_token",
    "azure_storage_use_emulator",
    "azure_federated_token_file",
    "azure_use_azure_cli",
    "azure_fabric_session_token",
    "azure_credential_type",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signing {
    /// With the credentials that were given.
    Given,
    Never,
    /// None were given. The machine's own are looked for once the server has refused, so a public bucket needs no
    /// metadata service.
    OnceRefused,
}

#[derive(Clone)]
pub(super) struct Config {
    /// Under object_store's full names. A later one overrides an earlier one.
    pub pairs: Vec<(String, String)>,
    pub signing: Signing,
    pub limits: Limits,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("signing", &self.signing).finish_non_exhaustive()
    }
}

impl Config {
    /// `has_login` says whether `gcloud auth application-default login` has left its file.
    pub fn new(
        service: Service,
        options: &[(String, String)],
        variables: &[(String, String)],
        has_login: bool,
    ) -> Result<Self, Fault> {
        let (mut limits, mut given) = (Limits::default(), Vec::new());
        for (name, value) in options {
            let (name, value) = (name.to_ascii_lowercase(), value.trim());
            if limits.set(&name, value)? {
                continue;
            }
            match full_name(service, &name) {
                Some(name) => given.push((name, value.to_owned())),
                None if is_for_another(service, &name) => {}
                // A secret that was given without its name may have an `=` of its own.
                None if !is_name(&name) => return Err(Fault::invalid("give each storage option as NAME=VALUE")),
                None => {
                    let remedy = "one for another store must start with aws_, google_ or azure_";
                    return Err(Fault::invalid(format!(
                        "{} is no storage option of this store; {remedy}",
                        quoted(&name)
                    )));
                }
            }
        }
        // Half of one identity and half of another would be none.
        let is_overridden = |name: &str| {
            let has = |group: &[&str]| given.iter().any(|(name, _)| group.contains(&&**name));
            let is_identity = CREDENTIALS.contains(&name) || name.ends_with("skip_signature");
            (is_identity && has(&CREDENTIALS)) || (ENDPOINTS.contains(&name) && has(&ENDPOINTS))
        };
        let inherited = variables.iter().filter_map(|(name, value)| {
            let name = name.to_ascii_lowercase();
            let is_ours = name.starts_with(prefix(service)?) || name == "identity_endpoint";
            let name = full_name(service, &name).filter(|name| is_ours && !is_overridden(name))?;
            Some((name, value.trim().to_owned()))
        });
        let mut pairs = Vec::from_iter(inherited);
        pairs.extend(given);
        pairs.retain(|(_, value)| !value.is_empty());
        pairs.iter().try_for_each(|(name, value)| check(name, value))?;

        let mut config = Self { pairs, signing: Signing::Given, limits };
        let skips = config.pairs.iter().rfind(|(name, _)| name.ends_with("skip_signature")).map(|(_, it)| is_true(it));
        let has_credentials = config.pairs.iter().any(|(name, _)| CREDENTIALS.contains(&&**name));
        let is_off = |(name, value): &(String, String)| name == "AWS_EC2_METADATA_DISABLED" && is_true(value);
        config.signing = match skips {
            Some(true) => Signing::Never,
            Some(false) => Signing::Given,
            None if has_credentials || (service == Service::Google && has_login) => Signing::Given,
            None if service == Service::S3 && variables.iter().any(is_off) => Signing::Never,
            None => Signing::OnceRefused,
        };
        if config.endpoint().is_some_and(|endpoint| endpoint.starts_with("http://")) {
            config.pairs.insert(0, ("allow_http".into(), "true".into()));
        }
        Ok(config)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().rfind(|(it, _)| it == name).map(|(_, value)| &**value)
    }

    pub fn endpoint(&self) -> Option<&str> {
        ENDPOINTS.iter().find_map(|name| self.get(name))
    }
}

fn is_name(text: &str) -> bool {
    (1..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn prefix(service: Service) -> Option<&'static str> {
    BUCKETS.iter().zip(["aws_", "google_", "azure_"]).find(|(it, _)| **it == service).map(|(_, prefix)| prefix)
}

/// object_store has several names for most settings, and we add the commonest of fsspec's.
fn full_name(service: Service, name: &str) -> Option<String> {
    let name = match (service, name) {
        (_, "anon") => "skip_signature",
        (Service::S3, "key") => "access_key_id",
        (Service::S3, "secret") => "secret_access_key",
        (Service::S3, "region_name") => "region",
        (Service::Google, "endpoint" | "endpoint_url") => "base_url",
        _ => name,
    };
    match service {
        Service::S3 => name.parse().ok().map(|key: AmazonS3ConfigKey| key.as_ref().into()),
        Service::Google => name.parse().ok().map(|key: GoogleConfigKey| key.as_ref().into()),
        Service::Azure => name.parse().ok().map(|key: AzureConfigKey| key.as_ref().into()),
        Service::Http => name.parse().ok().map(|key: ClientConfigKey| key.as_ref().into()),
    }
}

/// One call may read from several services.
fn is_for_another(service: Service, name: &str) -> bool {
    let is_marked = |other| service == Service::Http || prefix(other).is_some_and(|it| name.starts_with(it));
    BUCKETS.into_iter().any(|other| is_marked(other) && full_name(other, name).is_some())
}

/// object_store panics at a request that cannot be spelled.
fn check(name: &str, value: &str) -> Result<(), Fault> {
    let is_plain = |url: Url| {
        let has_secret = !url.username().is_empty() || url.password().is_some() || url.query().is_some();
        ["http", "https"].contains(&url.scheme()) && !has_secret && value.bytes().all(|it| it.is_ascii_graphic())
    };
    let is_document = ["google_service_account_key", "proxy_ca_certificate"].contains(&name);
    let fault = if ENDPOINTS.contains(&name) && !Url::parse(value).is_ok_and(is_plain) {
        "must be a URL such as https://host:9000, with no user and no query"
    } else if name.ends_with("region") && !value.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it)) {
        "must be a name such as eu-west-1"
    } else if !is_document && value.contains(char::is_control) {
        "holds a line break or another control character"
    } else {
        return Ok(());
    };
    Err(Fault::invalid(format!("the storage option or variable {name} {fault}")))
}

/// As object_store reads it.
fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(service: Service, options: &str, variables: &str) -> Result<Config, Fault> {
        let pairs = |text: &str| {
            Vec::from_iter(text.split(' ').filter_map(|it| it.split_once('=')).map(|(a, b)| (a.into(), b.into())))
        };
        Config::new(service, &pairs(options), &pairs(variables), false)
    }

    #[test]
    fn the_machine_is_asked_only_where_nothing_else_is_said() {
        let cases = [
            (Service::S3, "", "", Signing::OnceRefused),
            (Service::S3, "", "AWS_ACCESS_KEY_ID= TOKEN=a GOOGLE_BEARER_TOKEN=b", Signing::OnceRefused),
            (Service::S3, "", "AWS_EC2_METADATA_DISABLED=true", Signing::Never),
            (Service::S3, "", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b", Signing::Given),
            (Service::S3, "anon=True", "AWS_ACCESS_KEY_ID=a", Signing::Never),
            (Service::S3, "key=a secret=b", "AWS_SKIP_SIGNATURE=1", Signing::Given),
            (Service::S3, "skip_signature=false", "", Signing::Given),
            (Service::Google, "aws_access_key_id=a", "", Signing::OnceRefused),
            (Service::Google, "", "GOOGLE_APPLICATION_CREDENTIALS=a.json", Signing::Given),
            (Service::Azure, "account_name=a", "", Signing::OnceRefused),
            (Service::Azure, "sas_token=a", "", Signing::Given),
        ];
        for (service, options, variables, signing) in cases {
            assert_eq!(config(service, options, variables).unwrap().signing, signing, "{options} {variables}");
        }
        assert_eq!(Config::new(Service::Google, &[], &[], true).unwrap().signing, Signing::Given);
    }

    #[test]
    fn options_replace_a_whole_identity_and_endpoint() {
        let variables = "AWS_SESSION_TOKEN=old AWS_ENDPOINT_URL_S3=https://old AWS_REGION=eu-west-1";
        let config = config(Service::S3, "key=a secret=b endpoint_url=http://new", variables).unwrap();
        assert_eq!([config.get("aws_session_token"), config.get("aws_region")], [None, Some("eu-west-1")]);
        assert_eq!([config.endpoint(), config.get("allow_http")], [Some("http://new"), Some("true")]);
    }

    #[test]
    fn wrong_options_are_refused_without_their_secrets() {
        for options in ["secrt=hush", "endpoint=http://a:hush@h", "endpoint=hush", "key=hush\nhush", "timeout=0"] {
            assert!(!config(Service::S3, options, "").unwrap_err().text.contains("hush"), "{options}");
        }
        for unnamed in ["secret:hush==".into(), "hush".repeat(21) + "=="] {
            assert!(config(Service::Azure, &unnamed, "").unwrap_err().text.ends_with("as NAME=VALUE"), "{unnamed}");
        }
        assert!(config(Service::Google, "token=a", "").is_err() && config(Service::Http, "token=a", "").is_ok());
    }
}
