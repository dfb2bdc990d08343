"""The keys that sign a login to Amazon MSK, from wherever botocore finds them."""

from http import HTTPStatus

from botocore import exceptions
from botocore.config import Config
from botocore.session import Session

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.clients import LOGIN_PATIENCE, Lease, SigningKeys
from hoped.kafka.settings import keep_secrets

_OUTAGES = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.CredentialRetrievalError)
_PASSING_CODES = ("Throttling", "IDPCommunicationError")  # both come with status 400

keep_secrets("botocore.auth", "botocore.endpoint", "botocore.parsers")


class AwsKeys:
    """Keeps one session, which renews its keys in time under one name. MSK refuses a connection that changes names."""

    def __init__(self, region: str | None) -> None:
        self._session = Session()
        self._session.set_default_client_config(
            Config(connect_timeout=LOGIN_PATIENCE, read_timeout=LOGIN_PATIENCE, retries={"total_max_attempts": 1})
        )
        if region:
            self._session.set_config_variable("region", region)

    def fetch(self) -> Lease:
        try:
            if not (region := self._session.get_config_variable("region")):
                raise HopedError("AWS_MSK_IAM needs the cluster's region: set kafka.aws_region or AWS_DEFAULT_REGION")
            if not (credentials := self._session.get_credentials()):
                raise HopedError(
                    "AWS_MSK_IAM finds no AWS credentials: give this process a role, "
                    "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                )
            keys = credentials.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError) as error:
            kind = UnavailableError if _passes(error) else HopedError
            raise kind(f"cannot get AWS credentials: {error}") from None
        return Lease(SigningKeys(keys.access_key, keys.secret_key, region, keys.token))


def _passes(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= HTTPStatus.INTERNAL_SERVER_ERROR or error.response["Error"].get("Code") in _PASSING_CODES
    return isinstance(error, _OUTAGES)
