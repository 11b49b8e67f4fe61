package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// environment is what all verbs share.
type environment struct {
	*console.Console
	platform      platform.Platform
	config        *genericclioptions.ConfigFlags
	capiNamespace string
	format        console.Format
}

func (e *environment) mapiNamespace() string {
	return cmp.Or(*e.config.Namespace, keys.DefaultMAPINamespace)
}

var errNoCluster = errors.New("no cluster is configured: log in with oc login, or pass --kubeconfig; check and convert also read files, with -f")

func (e *environment) connect() (*fleet.Connection, error) {
	if e.capiNamespace == "" || e.capiNamespace == e.mapiNamespace() {
		return nil, errors.New("--capi-namespace must name another namespace than --namespace, which is Machine API's")
	}
	// Without this kubectl's loader would try localhost:8080.
	loader := e.config.ToRawKubeConfigLoader()
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && *e.config.APIServer == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, errNoCluster
	}
	config, err := e.config.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	} else if err != nil {
		return nil, err
	}
	warnings := serverWarnings{e.Err}
	if e.format == "" && e.Out.CanRedraw() {
		warnings.out = e.Out // It knows where the live display is.
	}
	config.WarningHandler = rest.NewWarningWriter(warnings, rest.WarningWriterOptions{Deduplicate: true})
	return fleet.Connect(config, e.platform, e.mapiNamespace(), e.capiNamespace)
}

// open returns the fleet as it is now, or with follow as it changes.
func (e *environment) open(ctx context.Context, follow bool) (*fleet.Fleet, error) {
	connection, err := e.connect()
	switch {
	case err != nil:
		return nil, err
	case follow:
		return connection.Watch(ctx)
	}
	return connection.Read(ctx)
}

// openToWrite is open for the verbs that need our controllers to answer what they write.
func (e *environment) openToWrite(ctx context.Context, follow bool) (*fleet.Fleet, error) {
	f, err := e.open(ctx, follow)
	if err != nil {
		return nil, err
	}
	if stock, err := f.UnderStock(ctx); err != nil {
		return nil, err
	} else if stock {
		e.printError(errors.New("nothing was changed, because " + fleet.StockNote + ": run oc handover install first, or see oc handover doctor"))
		return nil, errFailed
	}
	return f, nil
}

// serverWarnings takes client-go's lines, and prints them as our own.
type serverWarnings struct{ out *console.Printer }

// Its preamble makes an admission policy's advice sound like a failure.
var warningFrame = regexp.MustCompile(`^Warning: (Validation failed for ValidatingAdmissionPolicy '[^']*' with binding '[^']*': )?|\.?\n$`)

func (w serverWarnings) Write(line []byte) (int, error) {
	w.out.Warn(string(warningFrame.ReplaceAll(line, nil)))
	return len(line), nil
}

// narration returns the stream for people: standard error, if standard output is taken by --output.
func (e *environment) narration() *console.Printer {
	if e.format != "" {
		return e.Err
	}
	return e.Out
}

// finish writes the report if --output asks for it, and returns the verb's error.
func (e *environment) finish(report any, verdict error) error {
	if e.format == "" || e.format == console.Markdown {
		return verdict
	}
	return cmp.Or(e.Out.Data(e.format, report), verdict)
}

func (e *environment) printError(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			e.printError(err)
		}
		return
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("no connection to the cluster: %w", urlErr)
	} else if apierrors.IsUnauthorized(err) {
		err = fmt.Errorf("the cluster does not accept your credentials; log in again: %w", err)
	}
	e.Err.Printf("%s %s", console.Bad.Of("error:"), err)
}
