package cloud

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

const assumed = `<Credentials><AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>
	<SessionToken>hush</SessionToken><Expiration>%s</Expiration></Credentials>`

func TestStaticCredentialsRotate(t *testing.T) {
	f := newFixture(t)
	first := f.client(`{}`)
	f.Expect(f.client(`{}`).session).To(BeIdenticalTo(first.session))

	f.secrets[defaultCredentialsSecret]["credentials"] = "[other]\r\naws_access_key_id = WRONG\r\n" +
		"[default] # in use\r\n; aws_access_key_id = OLD\r\nAWS_ACCESS_KEY_ID=ROTATED ; today\r\naws_secret_access_key = a=b\r\n"
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())
	f.expectSent("Scope=ROTATED/us-east-1")
}

func TestWebIdentity(t *testing.T) {
	f := newFixture(t)
	token := filepath.Join(t.TempDir(), "token")
	f.secrets[defaultCredentialsSecret] = map[string]string{
		"credentials": "[default]\nsts_regional_endpoints = regional\nrole_arn = arn:aws:iam::1:role/machines\nweb_identity_token_file = " + token,
	}
	launchWith := func(content string) error {
		f.Expect(os.WriteFile(token, []byte(content), 0o600)).To(Succeed())
		return f.launch(f.fields(`{}`))
	}

	f.on("AssumeRoleWithWebIdentity", refuse(403, "AccessDenied"))
	err := launchWith("hush")
	f.Expect(err).To(MatchError("DescribeImages: cannot get AWS credentials: AssumeRoleWithWebIdentity: AccessDenied: AWS explains"))
	f.Expect(IsPermanent(err)).To(BeFalse())

	f.on("AssumeRoleWithWebIdentity", always(fmt.Sprintf(assumed, "2001-01-01T00:00:00Z")))
	f.Expect(launchWith("first")).To(Succeed())
	f.expectSent("AssumeRoleWithWebIdentity RoleArn=arn:aws:iam::1:role/machines", "AssumeRoleWithWebIdentity WebIdentityToken=first", "Scope=ASSUMED/us-east-1")

	f.on("AssumeRoleWithWebIdentity", always(fmt.Sprintf(assumed, "2201-01-01T00:00:00Z")))
	f.Expect(launchWith("rotated")).To(Succeed())
	f.expectSent("AssumeRoleWithWebIdentity WebIdentityToken=rotated")
	f.Expect(launchWith("unread")).To(Succeed())
	f.expectSent("no AssumeRoleWithWebIdentity ")
}

func TestKeysThatAssumeARole(t *testing.T) {
	f := newFixture(t)
	f.secrets[defaultCredentialsSecret]["credentials"] = "[default]\naws_access_key_id=BASE\naws_secret_access_key=hush\nrole_arn=arn:role\nexternal_id=ours"
	f.on("AssumeRole", always(fmt.Sprintf(assumed, "2201-01-01T00:00:00Z")))
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())
	f.expectSent("AssumeRole Scope=BASE/us-east-1", "AssumeRole ExternalId=ours", "Scope=ASSUMED/us-east-1")
}

func TestTheDefaultChainServesOnlyWhenNoSecretIsNamed(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "AMBIENT")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hush")
	f := newFixture(t)
	delete(f.secrets, defaultCredentialsSecret)
	f.Expect(f.launch(f.fields(`{credentialsSecret: {name: aws-cloud-credentials}}`))).To(MatchError(ContainSubstring("does not exist")))
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())
	f.expectSent("Scope=AMBIENT/us-east-1")
}

func TestBadSecretsAreNamedButNotQuoted(t *testing.T) {
	f := newFixture(t)
	f.secrets["half"] = map[string]string{"aws_secret_access_key": "hush"}
	f.secrets["garbled"] = map[string]string{"credentials": "[hush\naws_secret_access_key hush"}
	for spec, cause := range map[string]string{
		`{credentialsSecret: {name: absent}}`:  "the Secret mapi/absent does not exist",
		`{credentialsSecret: {name: half}}`:    "the Secret mapi/half holds no AWS credentials",
		`{credentialsSecret: {name: garbled}}`: "the Secret mapi/garbled holds no AWS credentials",
		`{userDataSecret: {name: absent}}`:     "the Secret mapi/absent does not exist",
		`{userDataSecret: {name: half}}`:       `the Secret mapi/half has no key "userData"`,
	} {
		err := f.launch(f.fields(spec))
		f.Expect(err).To(MatchError(And(HavePrefix(cause), Not(ContainSubstring("hush")))))
		f.Expect(IsPermanent(err)).To(BeFalse())
	}
}

func TestTheCABundleIsTrusted(t *testing.T) {
	f := newFixture(t)
	server := httptest.NewUnstartedServer(f.fakeAWS)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f.useEndpoint(server.URL)
	f.Expect(f.launch(f.fields(`{}`))).To(MatchError(ContainSubstring("certificate")))

	f.caBundle = "not PEM"
	f.Expect(f.launch(f.fields(`{}`))).To(MatchError(ContainSubstring("kube-cloud-config holds no PEM certificate")))

	f.caBundle = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())
}

func TestAChangeOfTheTrustedAuthoritiesReachesARunningProcess(t *testing.T) {
	f := newFixture(t)
	server := httptest.NewUnstartedServer(f.fakeAWS)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f.useEndpoint(server.URL)
	f.Expect(f.launch(f.fields(`{}`))).To(MatchError(ContainSubstring("certificate")))

	f.trustedCA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())

	f.trustedCA = ""
	f.Expect(f.launch(f.fields(`{}`))).To(MatchError(ContainSubstring("certificate")), "an authority that was withdrawn")
}
