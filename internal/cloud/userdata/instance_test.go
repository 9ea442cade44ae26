package userdata

import (
	"encoding/base64"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
	"testing"
)

func TestInstancePartsArriveWhole(t *testing.T) {
	want := map[string]string{
		scriptName:   "#!/bin/sh\necho \"${HOME}\"\n",
		"windows.sh": "#!/bin/sh\r\necho é\r\n",
		"tricky.sh":  "#!/bin/sh\ncat <<E\n--slipway-part\n--slipway-2-part--\nE",
	}
	instance := Instance{Script: want[scriptName]}
	for _, name := range []string{"windows.sh", "tricky.sh"} {
		instance.Parts = append(instance.Parts, Part{name, "text/x-shellscript", want[name]})
	}
	text, err := instance.Render()
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(text, "\r") || !strings.Contains(text, want[scriptName]) {
		t.Errorf("it is not readable:\n%q", text)
	}
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	got := map[string]string{}
	for reader := multipart.NewReader(message.Body, parameters["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			break
		}
		var body io.Reader = part
		if part.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, part)
		}
		content, _ := io.ReadAll(body)
		got[part.FileName()] = string(content)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInstanceWithNothingToDoHasNoUserData(t *testing.T) {
	if text, err := (Instance{}).Render(); text != "" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestInstanceRefusesPartsThatStopItsScript(t *testing.T) {
	for want, part := range map[string]Part{
		"Slipway's own":          {scriptName, "text/x-shellscript", "#!/bin/sh\n"},
		"must list scripts_user": {"a", cloudConfigType, "cloud_final_modules: [final_message]\n"},
		"not valid cloud-config": {"a", cloudConfigType, "a: [\n"},
	} {
		if _, err := (Instance{Script: "#!/bin/sh\n", Parts: []Part{part}}).Render(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	part := Part{"a", cloudConfigType, "cloud_final_modules: [[scripts-user, always]]\n"}
	if _, err := (Instance{Script: "#!/bin/sh\n", Parts: []Part{part}}).Render(); err != nil {
		t.Error(err)
	}
}
