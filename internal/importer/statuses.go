package importer

import pb "github.com/callfold/callfold/proto/callfold/v1"

// StatusReader returns a function that reads a source's word for a status as an import does. Meanings is Options.Statuses.
func StatusReader(meanings map[string]string) (func(word string) (pb.Status, error), error) {
	m, err := newMapper(&Options{Statuses: meanings})
	if err != nil {
		return nil, err
	}
	return m.status, nil
}
