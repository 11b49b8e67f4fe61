package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/samber/lo"
	"gopkg.in/ini.v1"
	corev1 "k8s.io/api/core/v1"
)

// profile is what a credentials Secret says. No error about it may quote a value.
type profile struct {
	keyID, secretKey, sessionToken              string
	roleARN, tokenFile, sessionName, externalID string
}

func readProfile(secret *corev1.Secret) (profile, error) {
	value := func(key string) string { return strings.TrimSpace(string(secret.Data[key])) }
	wayOut := `give it the key "credentials", or both "aws_access_key_id" and "aws_secret_access_key"`
	if file := value("credentials"); file != "" {
		// The SDK's parser reads from disk only, where no credential should go. This one's errors would quote the file.
		parsed := ini.Empty(ini.LoadOptions{InsensitiveKeys: true, SpaceBeforeInlineComment: true, SkipUnrecognizableLines: true})
		_ = parsed.Append([]byte(file))
		value = func(key string) string {
			return cmp.Or(parsed.Section("default").Key(key).Value(), parsed.Section("profile default").Key(key).Value())
		}
		wayOut = `the [default] profile in its key "credentials" needs aws_access_key_id and aws_secret_access_key, ` +
			"or role_arn and web_identity_token_file"
	}
	p := profile{
		keyID: value("aws_access_key_id"), secretKey: value("aws_secret_access_key"), sessionToken: value("aws_session_token"),
		roleARN: value("role_arn"), tokenFile: value("web_identity_token_file"),
		sessionName: cmp.Or(value("role_session_name"), "mapi-machine"), externalID: value("external_id"),
	}
	if !p.hasKeys() && (p.roleARN == "" || p.tokenFile == "") {
		return profile{}, fmt.Errorf("the Secret %s/%s holds no AWS credentials: %s", secret.Namespace, secret.Name, wayOut)
	}
	return p, nil
}

func (p profile) hasKeys() bool { return p.keyID != "" && p.secretKey != "" }

func (p profile) keys() aws.CredentialsProvider {
	if !p.hasKeys() {
		return aws.AnonymousCredentials{}
	}
	return credentials.NewStaticCredentialsProvider(p.keyID, p.secretKey, p.sessionToken)
}

// role returns credentials that are renewed before they expire, with the token file read anew each time.
func (p profile) role(client *sts.Client) aws.CredentialsProvider {
	if p.tokenFile != "" {
		return aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(client, p.roleARN, stscreds.IdentityTokenFile(p.tokenFile),
			func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = p.sessionName }), renewEarly)
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, p.roleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.ExternalID = p.sessionName, lo.EmptyableToPtr(p.externalID)
	}), renewEarly)
}

func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 2 * callTimeout }

// credentialsError hides its cause, so that a refusal by STS is not taken for EC2's verdict on a launch.
type credentialsError struct{ text string }

func (e credentialsError) Error() string { return "cannot get AWS credentials: " + e.text }

func withPlainErrors(provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		value, err := provider.Retrieve(ctx)
		if err != nil && !errors.Is(err, context.Canceled) {
			err = credentialsError{explain(err).Error()}
		}
		return value, err
	})
}
