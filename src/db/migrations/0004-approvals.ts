export const approvals: string = `
SELECT;
`;
