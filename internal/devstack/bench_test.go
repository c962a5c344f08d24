package devstack

import "testing"

// BenchmarkStart times starting all three stores with their programs installed.
func BenchmarkStart(b *testing.B) {
	used := b.TempDir()
	for name, dir := range map[string]func() string{"new folder": b.TempDir, "used folder": func() string { return used }} {
		b.Run(name, func(b *testing.B) {
			cycle := func() {
				s, err := Start(b.Context(), Options{Dir: dir()})
				b.StopTimer()
				defer b.StartTimer()
				if err == nil {
					err = s.Stop()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			cycle() // installs, and fills the used folder
			for b.Loop() {
				cycle()
			}
		})
	}
}
