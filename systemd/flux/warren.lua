-- For the Flux job shell's lua.d: gives the tasks WARREN_MOUNT and the variables of their #DW
-- directives, or fails the job with the reason why it has no mount. It runs as the user.
local function set_variables()
    -- As text, because a Lua number may not hold a job's id.
    local id = task.getenv("FLUX_JOB_ID"):gsub("'", "")
    local command = io.popen("PATH=/usr/local/bin:/usr/bin:/bin:$PATH; " ..
        "id=$(flux job id --to=dec '" .. id .. "') && warren service env flux-$id 2>&1; echo $?")
    local output, status = command:read("*a"):match("^(.-)(%d+)\n$")
    command:close()
    if status ~= "0" then shell.die(output) end
    for name, value in output:gmatch("([^=\n]+)=([^\n]*)") do task.setenv(name, value) end
end

if shell.info.jobspec.attributes.system.warren ~= nil then
    plugin.register({ name = "warren", handlers = { { topic = "task.init", fn = set_variables } } })
end
