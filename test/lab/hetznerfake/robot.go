package hetznerfake

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// Robot's login, and its one vSwitch.
const (
	RobotUser     = "#ws+lab"
	RobotPassword = "lab-robot-password"
	VSwitchID     = 4321
	VSwitchVLAN   = 4000
)

// Dedicated is a server in Robot.
type Dedicated struct {
	Number                            int
	Name, Product, Datacenter, Status string
	// Address is not valid for one with IPv6 only.
	Address              netip.Addr
	Cancelled, OnVSwitch bool
}

// DedicatedServers are those that a new fake has. The first has the number of the first Cloud server.
func DedicatedServers() []Dedicated {
	return []Dedicated{
		{Number: 101, Name: "kiln-1", Product: "EX42-NVMe", Datacenter: "HEL1-DC2", Status: "ready", Address: netip.MustParseAddr("198.19.0.11")},
		{Number: 40417, Name: "kiln-2", Product: "Server Auction", Datacenter: "FSN1-DC10", Status: "ready", Address: netip.MustParseAddr("198.19.0.12"), OnVSwitch: true},
	}
}

type robot struct {
	servers []Dedicated
	// failures and calls hold the times of failed logins, and of the calls of each kind.
	failures []time.Time
	calls    map[string][]time.Time
}

func newRobot() robot { return robot{servers: DedicatedServers(), calls: map[string][]time.Time{}} }

// SetDedicated replaces the servers in Robot.
func (f *Fake) SetDedicated(servers []Dedicated) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.robot.servers = servers
}

func (d Dedicated) render() object {
	return object{"server": object{
		"server_number": d.Number, "server_name": d.Name, "server_ip": orNull(d.Address), "server_ipv6_net": "2001:db8::", "product": d.Product, "dc": d.Datacenter,
		"status": d.Status, "cancelled": d.Cancelled, "traffic": "unlimited", "paid_until": "2027-01-31", "ip": nil, "subnet": nil,
	}}
}

func robotError(status int, code string) (int, any) {
	return status, object{"error": object{"status": status, "code": code, "message": http.StatusText(status)}}
}

func since(times []time.Time, age time.Duration) []time.Time {
	return slices.DeleteFunc(times, func(t time.Time) bool { return time.Since(t) > age })
}

// answer returns the status 0 while the caller is blocked.
func (r *robot) answer(request *http.Request, perHour int, handle func(id int) (int, any)) (int, any) {
	if r.failures = since(r.failures, 10*time.Minute); len(r.failures) >= 3 {
		return 0, nil
	}
	if user, password, _ := request.BasicAuth(); user != RobotUser || password != RobotPassword {
		r.failures = append(r.failures, time.Now())
		return robotError(http.StatusUnauthorized, "UNAUTHORIZED")
	}
	calls := since(r.calls[request.Pattern], time.Hour)
	if r.calls[request.Pattern] = calls; len(calls) >= perHour {
		return http.StatusForbidden, object{"error": object{"status": 403, "code": "RATE_LIMIT_EXCEEDED", "message": "Rate limit exceeded", "max_request": perHour, "interval": 3600}}
	}
	r.calls[request.Pattern] = append(calls, time.Now())
	id, _ := strconv.Atoi(request.PathValue("id")) // Nothing has the number 0.
	return handle(id)
}

func (f *Fake) routeRobot() {
	route := func(pattern string, perHour int, handle func(id int) (int, any)) {
		f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			request := f.admit("robot", r, nil)
			defer f.Done()
			f.mu.Lock()
			status, reply := f.robot.answer(r, perHour, handle)
			f.mu.Unlock()
			f.finish(w, request, status, encode(reply))
		})
	}
	route("GET /robot/server", 200, func(int) (int, any) {
		if len(f.robot.servers) == 0 {
			return robotError(http.StatusNotFound, "SERVER_NOT_FOUND")
		}
		return http.StatusOK, each(f.robot.servers, Dedicated.render)
	})
	route("GET /robot/server/{id}", 200, func(id int) (int, any) {
		if i := slices.IndexFunc(f.robot.servers, func(d Dedicated) bool { return d.Number == id }); i >= 0 {
			return http.StatusOK, f.robot.servers[i].render()
		}
		return robotError(http.StatusNotFound, "SERVER_NOT_FOUND")
	})
	route("GET /robot/vswitch/{id}", 500, func(id int) (int, any) {
		if id != VSwitchID {
			return robotError(http.StatusNotFound, "NOT_FOUND")
		}
		joined := slices.DeleteFunc(slices.Clone(f.robot.servers), func(d Dedicated) bool { return !d.OnVSwitch })
		return http.StatusOK, object{
			"id": id, "name": "lab", "vlan": VSwitchVLAN, "cancelled": false, "subnet": []object{}, "cloud_network": []object{},
			"server": each(joined, func(d Dedicated) object {
				return object{"server_number": d.Number, "server_ip": d.Address, "status": "ready"}
			}),
		}
	})
	route("/robot/", 200, func(int) (int, any) { return robotError(http.StatusNotFound, "NOT_FOUND") })
}
