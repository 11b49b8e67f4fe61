// Command mapi-machine runs Machine API's lifecycle on AWS: MachineSets, Machines, Node links and drains.
package main

import (
	"context"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine"
	"github.com/machine-handover/machine-handover/internal/process"
)

func main() {
	var controllers mapimachine.Controllers
	types := runtime.NewSchemeBuilder(mapiv1.Install, configv1.Install)
	process.Main(process.Process{
		Name:        "mapi-machine",
		Flags:       controllers.BindFlags,
		AddToScheme: types.AddToScheme,
		Cache: func(options process.Options, caches *cache.Options) {
			mapimachine.ConfigureCache(caches, options.MAPINamespace)
		},
		Requires: func(process.Options) []process.Prerequisite { return process.MachineAPI(configv1.AWSPlatformType) },
		Setup: func(ctx context.Context, mgr ctrl.Manager, options process.Options) error {
			return controllers.Register(ctx, mgr, options.MAPINamespace)
		},
	})
}
