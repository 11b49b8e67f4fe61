package process

import (
	"slices"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	ctrlzap "sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func newLogger(options ctrlzap.Options) logr.Logger {
	return ctrlzap.New(ctrlzap.UseFlagOptions(&options), ctrlzap.RawZapOpts(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return lazyCore{Core: core, root: core}
	})))
}

// lazyCore encodes a logger's fields only once it logs. Each pass gets a logger of its own, and few use it.
type lazyCore struct {
	zapcore.Core
	root   zapcore.Core
	fields []zapcore.Field
}

func (c lazyCore) With(fields []zapcore.Field) zapcore.Core {
	all := slices.Concat(c.fields, fields)
	return lazyCore{zapcore.NewLazyWith(c.root, all), c.root, all}
}
