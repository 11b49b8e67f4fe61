// Command mapi-machine runs Machine API's lifecycle on AWS: MachineSets, Machines, Node links and drains.
package main

import (
	"context"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/machine-handover/machine-handover/internal/app"
	"github.com/machine-handover/machine-handover/internal/lifecycle"
)

func main() {
	var controllers lifecycle.Controllers
	types := runtime.NewSchemeBuilder(mapiv1.Install, configv1.Install)
	app.Main(app.Process{
		Name:        "mapi-machine",
		Flags:       controllers.BindFlags,
		AddToScheme: types.AddToScheme,
		Cache:       func(_ app.Options, options *cache.Options) { lifecycle.ConfigureCache(options) },
		Requires:    func(app.Options) []app.Prerequisite { return app.MachineAPI() },
		Setup: func(ctx context.Context, mgr ctrl.Manager, _ app.Options) error {
			return controllers.Register(ctx, mgr)
		},
	})
}
