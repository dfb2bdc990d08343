"""Logins whose credentials expire: OAuth's tokens, and the keys of AWS."""

from functools import partial

from hoped.errors import HopedError
from hoped.kafka.clients import Login
from hoped.kafka.logins.oauth import read_token, request_token
from hoped.settings import KafkaSettings


def login_for(settings: KafkaSettings) -> Login | None:
    if settings.sasl_mechanism == "OAUTHBEARER":
        fetch = read_token if settings.oauth_token_file else request_token
        return Login(partial(fetch, settings), settings.oauth_extensions)
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        try:
            from hoped.kafka.logins.aws import AwsKeys
        except ModuleNotFoundError as error:
            raise HopedError(f"AWS_MSK_IAM needs hoped's aws extra, as in pip install '.[aws]': {error}") from None
        return Login(AwsKeys(settings.aws_region).fetch, {})
    return None
